# Skerry between a PostgreSQL source and destination, with Prefect's server. docs/operations.md says how to start it.
name: skerry

x-skerry-image: &skerry-image
  build:
    context: ..
    dockerfile: infra/Dockerfile
  init: true
  restart: unless-stopped

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in infra/.env, with letters and digits only}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 5s
      retries: 30

  warehouse:  # has the records, and gets the answers in its schema `skerry`
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: ${WAREHOUSE_PASSWORD:?set it in infra/.env}
    volumes:
      - warehouse:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, shop]
      interval: 5s
      retries: 30

  prefect:
    <<: *skerry-image  # so that the server's version is the client's
    entrypoint: [prefect]
    # Every interface of its container: the host publishes it on 127.0.0.1 alone.
    command: [server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD:?}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: skerry:${PREFECT_PASSWORD:?set it in infra/.env}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /home/skerry/ui
      PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED: events,flow_runs  # runs go after 90 days
    ports:
      - 127.0.0.1:4200:4200
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, python, -c, "import httpx; httpx.get('http://127.0.0.1:4200/api/health').raise_for_status()"]
      interval: 10s
      start_period: 120s

  skerry:
    <<: *skerry-image
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: skerry:${PREFECT_PASSWORD:?}
      PGPASSWORD: ${WAREHOUSE_PASSWORD:?}  # for postgresql://shop@warehouse/shop
      SKERRY_NOTIFY: ${SKERRY_NOTIFY:-}
    volumes:
      - ${SKERRY_DATA:?set it in infra/.env to a folder that user 1000 can write to}:/data
    stop_grace_period: 90s
    depends_on:
      prefect:
        condition: service_healthy
      warehouse:
        condition: service_healthy

volumes:
  postgres:
  warehouse:
