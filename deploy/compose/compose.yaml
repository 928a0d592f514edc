# A cluster to try things on. Its passwords are public, so it publishes ports on loopback only.
name: blobsluice

x-settings: &settings
  BLOBSLUICE_TOKEN: ${BLOBSLUICE_TOKEN:?choose a token, and export it as BLOBSLUICE_TOKEN}
  BLOBSLUICE_NATS: nats://nats:4222
  BLOBSLUICE_COORDINATOR: http://coordinator:7600,http://coordinator-2:7600

x-node: &node
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on: [nats]

x-reader: &reader
  <<: *node
  environment:
    <<: *settings
    BLOBSLUICE_ALLOW_FOLDER: /examples
    # Azurite takes this key from AZURITE_ACCOUNTS below.
    BLOBSLUICE_VAR_AZURE_KEY: bm90LWEtc2VjcmV0
  volumes: ["../../examples/files:/examples:ro"]

x-store: &store
  <<: *settings
  BLOBSLUICE_STORE: postgres://loader:not-a-secret@postgres/warehouse?sslmode=disable
  BLOBSLUICE_STORE_KEY: bm90LWEtc2VjcmV0LW5vdC1hLXNlY3JldC1ub3QtYS0=

services:
  coordinator:
    <<: *node
    # The store imports any pipelines in the data folder once.
    command: [coordinator, --advertise, "http://coordinator:7600", --data-dir, /var/lib/blobsluice]
    environment: *store
    volumes: ["coordinator:/var/lib/blobsluice"]
    ports: ["127.0.0.1:7600:7600"]
    depends_on: [nats, postgres]
  coordinator-2:
    <<: *node
    command: [coordinator, --advertise, "http://coordinator-2:7600"]
    environment: *store
    ports: ["127.0.0.1:7601:7600"]
    depends_on: [nats, postgres]
  scanner:
    <<: *reader
    command: [scanner]
  decoder:
    <<: *reader
    command: [decoder]
    deploy: {replicas: 2}
  loader:
    <<: *node
    command: [loader, --redis, "redis://redis:6379"]
    environment:
      <<: *settings
      BLOBSLUICE_VAR_PG_PASSWORD: not-a-secret
    depends_on: [nats, redis, postgres]

  # Neither NATS nor Redis needs a volume: losing them costs time, and no rows.
  nats:
    image: nats:2.12
    command: [--jetstream]
  redis:
    image: redis:7
    command: [--save, "", --maxmemory, 256mb, --maxmemory-policy, volatile-ttl]
  postgres:
    image: postgres:17
    environment: {POSTGRES_USER: loader, POSTGRES_PASSWORD: not-a-secret, POSTGRES_DB: warehouse}
    volumes: ["postgres:/var/lib/postgresql/data"]
    ports: ["127.0.0.1:5432:5432"]
  azurite:
    image: mcr.microsoft.com/azure-storage/azurite:3.35.0
    command: [azurite, --blobHost, 0.0.0.0, --queueHost, 0.0.0.0, --disableTelemetry, --skipApiVersionCheck]
    environment: {AZURITE_ACCOUNTS: "demo:bm90LWEtc2VjcmV0"}
    ports: ["127.0.0.1:10000:10000", "127.0.0.1:10001:10001"]

volumes:
  coordinator:
  postgres:
