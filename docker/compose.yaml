name: blind-policy

x-service: &service
  build:
    context: ..
    dockerfile: docker/Dockerfile
  restart: unless-stopped
  depends_on:
    redis:
      condition: service_healthy
  extra_hosts:
    - host.docker.internal:host-gateway
  environment:
    REDIS_URL: redis://redis:6379/0
    # Stands in for `localhost` in LABEL_STUDIO_URL and OPENAI_BASE_URL, which would be the container itself.
    BLIND_POLICY_LOCALHOST: host.docker.internal
    LABEL_STUDIO_URL: ${LABEL_STUDIO_URL:-http://label-studio.internal:8080}
    LABEL_STUDIO_PUBLIC_URL: ${LABEL_STUDIO_PUBLIC_URL:-${LABEL_STUDIO_URL:-http://localhost:8080}}
    LABEL_STUDIO_API_KEY: ${LABEL_STUDIO_API_KEY:-}
    OPENAI_API_KEY: ${OPENAI_API_KEY:-}
    OPENAI_BASE_URL: ${OPENAI_BASE_URL:-}
    OPENAI_MODEL: ${OPENAI_MODEL:-}
    BASIC_AUTH_USER: ${BASIC_AUTH_USER:-}
    BASIC_AUTH_PASS: ${BASIC_AUTH_PASS:-}
    BLIND_POLICY_ADMIN_PASSWORD: ${BLIND_POLICY_ADMIN_PASSWORD:-}
    BLIND_POLICY_CONCURRENCY: ${BLIND_POLICY_CONCURRENCY:-}

services:
  backend:
    <<: *service
    command: [serve, --host, 0.0.0.0, --no-worker]
    ports:
      - ${BLIND_POLICY_BIND:-127.0.0.1}:9090:9090
    networks:
      default:
        # Label Studio makes no webhook for a host name without a dot.
        aliases: [backend.internal]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9090/health', timeout=2)"]
      interval: 10s
      start_period: 30s

  worker:
    <<: *service
    command: [worker]
    healthcheck:
      test: [CMD, python, -c, "import os, redis; redis.from_url(os.environ['REDIS_URL']).ping()"]
      interval: 30s

  redis:
    image: redis:8-alpine
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  label-studio:
    profiles: [label-studio]
    image: heartexlabs/label-studio:1.23.2
    restart: unless-stopped
    ports:
      - 127.0.0.1:8080:8080
    networks:
      default:
        aliases: [label-studio.internal]
    environment:
      COLLECT_ANALYTICS: "false"
      # The backend has a private address.
      ML_BLOCK_LOCAL_IP: "false"
      SSRF_PROTECTION_ENABLED: "false"
    volumes:
      - label-studio:/label-studio/data
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/health', timeout=5)"]
      interval: 15s
      start_period: 90s

volumes:
  redis:
  label-studio:
