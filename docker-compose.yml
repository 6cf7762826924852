# taskhand init                         writes the secrets to .env
# docker compose up --scale worker=4
name: taskhand

x-taskhand: &taskhand
  build: .
  init: true
  restart: unless-stopped
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

x-servers: &servers
  TASKHAND_DATABASE_URL: postgresql://taskhand:${POSTGRES_PASSWORD:?run taskhand init to write .env}@postgres:5432/taskhand
  TASKHAND_REDIS_URL: redis://:${REDIS_PASSWORD:?run taskhand init to write .env}@redis:6379/0

services:
  api:
    <<: *taskhand
    command: [taskhand, api, --host, 0.0.0.0, --port, "8000"]
    env_file: .env
    environment:
      <<: *servers
      TASKHAND_ADMIN_KEY: ${TASKHAND_ADMIN_KEY:?run taskhand init to write .env}
      TASKHAND_FLOWER_URL: ${TASKHAND_FLOWER_URL:-http://127.0.0.1:5555}
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["./config:/app/config:ro", "safe:/app/safe", "files:/app/.taskhand/files"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 30s

  worker:
    <<: *taskhand
    command: [taskhand, worker, --health-file, /tmp/worker-health]
    env_file: .env
    environment: *servers
    volumes: ["./config:/app/config:ro", "safe:/app/safe", "files:/app/.taskhand/files"]
    # So that a model server on this machine, such as Ollama, has a name.
    extra_hosts: ["host.docker.internal:host-gateway"]
    # Longer than TASKHAND_GRACE_SECONDS, or Docker would kill a worker that is still draining.
    stop_grace_period: 40s
    healthcheck:
      test: [CMD-SHELL, "find /tmp/worker-health -newermt '-10 seconds' | grep -q ."]
      interval: 10s
      timeout: 5s
      start_period: 30s

  flower:
    <<: *taskhand
    command: [taskhand, flower, --host, 0.0.0.0, --port, "5555"]
    environment:
      TASKHAND_REDIS_URL: redis://:${REDIS_PASSWORD}@redis:6379/0
      TASKHAND_DATABASE_SCHEMA: ${TASKHAND_DATABASE_SCHEMA:-}
      TASKHAND_FLOWER_AUTH: ${TASKHAND_FLOWER_AUTH:?run taskhand init to write .env}
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:5555/healthcheck')"]
      interval: 10s
      timeout: 5s
      start_period: 30s

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: taskhand
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: while it is first set up, it answers on its Unix socket and then restarts.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, taskhand]
      interval: 2s
      timeout: 5s
      retries: 30

  # No volume: the database holds every job, and what Redis loses is sent again.
  redis:
    image: redis:7
    restart: unless-stopped
    user: redis
    # The password goes in by stdin, since every user of the host can read a command line.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        port 6379
        bind 0.0.0.0
        save ""
        requirepass $$REDISCLI_AUTH
        END
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep -q PONG]
      interval: 2s
      timeout: 5s
      retries: 30

volumes:
  files:
  postgres:
  safe:
