# Build from the repository's root: docker build -f docker/Dockerfile .
FROM python:3.15-slim

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
WORKDIR /src
COPY requirements.txt .
RUN pip install -r requirements.txt
COPY pyproject.toml README.md ./
COPY blind_policy blind_policy
COPY backend backend
RUN pip install --no-deps . && useradd --uid 10001 --create-home app

USER 10001
WORKDIR /home/app
EXPOSE 9090
HEALTHCHECK --interval=10s --start-period=30s \
  CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9090/health', timeout=2)"]
ENTRYPOINT ["blind-policy"]
CMD ["serve", "--host", "0.0.0.0"]
