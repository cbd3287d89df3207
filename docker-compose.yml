# Postgres and the daemon. docs/deployment.md says what goes in .env.
name: countroom

x-countroom: &countroom
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: &logging
    driver: local  # It rotates, which the default does not.

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    shm_size: 256m
    logging: *logging
    environment:
      POSTGRES_USER: countroom
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:?put a password of your own in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the server that sets up a new volume answers on its socket and then stops.
      test: [CMD, pg_isready, --host=127.0.0.1, --port=5432, --username=countroom]
      interval: 2s
      retries: 30

  daemon:
    <<: *countroom
    command: [run]
    restart: unless-stopped
    depends_on:
      postgres: { condition: service_healthy }
    env_file:
      - { path: .env, required: false }
    environment:
      PGPASSWORD: *password
    ports:
      - 127.0.0.1:8600:8600
    volumes:
      - ./deploy:/etc/countroom:ro
      - daemon:/var/lib/countroom
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8600/healthz', timeout=5)"]
      interval: 10s
      start_period: 1h  # /healthz fails until the first backfill is done.

  demo:
    <<: *countroom
    profiles: [demo]
    command: [demo, --live, --listen, "0.0.0.0:8601"]
    ports:
      - 127.0.0.1:8601:8601
    volumes:
      - demo:/var/lib/countroom  # Keeps anvil and Postgres, which are fetched at the first start.
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8601/healthz', timeout=5)"]
      interval: 10s
      start_period: 10m

volumes:
  postgres:
  daemon:
  demo:
