# A fleet on one machine. See docs/deploying.md.
name: wfe

x-redis-url: &redis-url redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0

x-engine: &engine
  build: { context: ., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis: { condition: service_healthy }

x-worker: &worker
  <<: *engine
  environment: &worker-environment
    WFE_REDIS_URL: *redis-url
    WFE_CONFIG: /etc/wfe/wfe.toml
    WFE_HEALTH_FILE: /tmp/health
  volumes: ["./deploy/wfe.toml:/etc/wfe/wfe.toml:ro"]
  healthcheck:
    test: find /tmp/health -mmin -2 | grep -q .

services:
  redis:
    image: redis:8
    command: >-
      redis-server --requirepass ${REDIS_PASSWORD:?set it in .env}
      --appendonly yes --appendfsync always
      --maxmemory ${REDIS_MAXMEMORY:-1gb} --maxmemory-policy noeviction
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    restart: unless-stopped
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      start_period: 5m # to load a large file

  runs:
    <<: *worker
    command: celery -A workers.runs worker --hostname runs@%h --loglevel info
    environment:
      <<: *worker-environment
      WFE_ARCHIVE_URL: ${WFE_ARCHIVE_URL:-/var/lib/wfe/archive}
    volumes: ["./deploy/wfe.toml:/etc/wfe/wfe.toml:ro", "archive:/var/lib/wfe/archive"]
    env_file:
      - { path: deploy/secrets/workers.env, required: false }
      - { path: deploy/secrets/archive.env, required: false }
    stop_grace_period: 30s

  agents:
    <<: *worker
    command: celery -A workers.agents worker --hostname agents@%h --loglevel info --concurrency 32
    env_file:
      - { path: deploy/secrets/workers.env, required: false }
      - { path: deploy/secrets/agents.env, required: false }
    stop_grace_period: 61m # longer than shutdown_grace_ms
    scale: 2

  flower:
    <<: *engine
    command: wfe flower --address=0.0.0.0 --port=5555
    environment:
      WFE_REDIS_URL: *redis-url
      FLOWER_BASIC_AUTH: admin:${FLOWER_PASSWORD:?set it in .env}
    ports: ["127.0.0.1:5555:5555"]

volumes:
  redis:
  archive:
