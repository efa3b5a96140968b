# Build from the repository's root: docker build -f docker/Dockerfile .
FROM python:3.15-slim

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
WORKDIR /src
COPY requirements.txt .
# pip refuses gepa, which runs on Python 3.15 but declares an upper bound below it.
RUN pip install uv && uv pip install --python "$(command -v python)" -r requirements.txt
COPY pyproject.toml README.md ./
COPY blind_policy blind_policy
COPY backend backend
RUN uv pip install --python "$(command -v python)" '.[improve]' && useradd --uid 10001 --create-home app

USER 10001
WORKDIR /home/app
EXPOSE 9090
HEALTHCHECK --interval=10s --start-period=30s \
  CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9090/health', timeout=2)"]
ENTRYPOINT ["blind-policy"]
CMD ["serve", "--host", "0.0.0.0"]
