# POSTGRES_PASSWORD=... docker compose -f docker/compose.yaml up --build --wait
name: cepdb

x-cepdb: &cepdb
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    CEPDB_DSN: postgresql://postgres@db/cepdb
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}

services:
  db:
    build:
      context: .
      dockerfile: postgis.Dockerfile
    environment:
      POSTGRES_DB: cepdb
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    volumes:
      - data:/var/lib/postgresql
    shm_size: 256mb
    restart: unless-stopped
    healthcheck:
      # Over TCP, because the image's first, temporary server already answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres, --dbname=cepdb]
      interval: 5s
      start_period: 60s

  install:
    <<: *cepdb
    command: [install]
    healthcheck:
      disable: true
    depends_on:
      db:
        condition: service_healthy

  worker:
    <<: *cepdb
    command: [worker]
    init: true
    restart: unless-stopped
    healthcheck:
      test: [CMD, cepdb, status]
      interval: 30s
      timeout: 10s
      start_period: 30s
    depends_on:
      install:
        condition: service_completed_successfully

volumes:
  data:
