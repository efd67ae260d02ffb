# Two servers, Temporal on PostgreSQL with its UI, and Garage as S3. docs/guides/production.md has the steps.
name: beachhead

x-service: &service
  restart: unless-stopped
  logging: { driver: json-file, options: { max-size: 10m, max-file: '3' } }

x-server: &server
  <<: *service
  build: { context: ., dockerfile: server.Dockerfile }
  image: localhost/beachhead-server
  # Compose would otherwise ask whatever listens on this host's port 80 or 443 for it, before building.
  pull_policy: never
  init: true
  stop_grace_period: 30s
  environment:
    BEACHHEAD_DATA: /data
    BEACHHEAD_LISTEN: 0.0.0.0:7480
    BEACHHEAD_ADVERTISE: ${HUB:?run ./prepare.sh first}:7443,${HUB}:7444
    BEACHHEAD_TEMPORAL_ADDRESS: temporal:7233
    BEACHHEAD_TEMPORAL_UI_ADDRESS: temporal-ui:8080
    BEACHHEAD_TEMPORAL_UI_URL: https://${HUB}:7480/temporal
    BEACHHEAD_S3_ENDPOINT: http://s3:3900
    BEACHHEAD_S3_REGION: garage
    BEACHHEAD_S3_BUCKET: beachhead
    BEACHHEAD_S3_ACCESS_KEY_ID: ${S3_KEY_ID:?run ./prepare.sh first}
    BEACHHEAD_S3_SECRET_ACCESS_KEY_FILE: /run/secrets/s3-key
    BEACHHEAD_S3_PRESIGN: 'false'
  secrets:
    - s3-key
    - { source: master-key, target: /data/master.key }
  healthcheck:
    test: [CMD, beachhead, image, list]
    interval: 15s
    start_period: 2m

services:
  server-1:
    <<: *server
    ports: ['7443:7443', '7480:7480']
    volumes: [server-1:/data]
    depends_on:
      temporal: { condition: service_healthy }
      s3: { condition: service_started }

  server-2:
    <<: *server
    ports: ['7444:7443', '7482:7480']
    volumes: [server-2:/data]
    # The first server to start creates the fleet in the store, and two must not do that at once.
    depends_on:
      server-1: { condition: service_healthy }

  postgres:
    <<: *service
    image: postgres:17
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres-password
    secrets: [postgres-password]
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, localhost, --username, temporal]
      interval: 5s

  temporal:
    <<: *service
    image: temporalio/auto-setup:1.29.1
    # It takes its password only from its environment. This keeps that out of "docker inspect".
    entrypoint:
      [
        sh,
        -c,
        'POSTGRES_PWD=$$(cat /run/secrets/postgres-password) exec /etc/temporal/entrypoint.sh autosetup',
      ]
    environment:
      DB: postgres12
      DB_PORT: '5432'
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      NUM_HISTORY_SHARDS: '64'
      DEFAULT_NAMESPACE_RETENTION: 720h
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic.yaml
    secrets: [postgres-password]
    volumes: [./temporal.yaml:/etc/temporal/dynamic.yaml:ro]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace, default, --address, 'temporal:7233']
      interval: 5s
      start_period: 2m

  # The UI has no sign-in, so it publishes no port. The servers offer it under /temporal, behind their own sign-in.
  temporal-ui:
    <<: *service
    image: temporalio/ui:2.42.1
    environment: { TEMPORAL_ADDRESS: 'temporal:7233', TEMPORAL_UI_PUBLIC_PATH: /temporal }
    depends_on: [temporal]

  s3:
    <<: *service
    image: dxflrs/garage:v2.2.0
    secrets: [garage-rpc]
    volumes: [./garage.toml:/etc/garage.toml:ro, s3:/var/lib/garage]

secrets:
  master-key: { file: secrets/master-key }
  s3-key: { file: secrets/s3-key }
  garage-rpc: { file: secrets/garage-rpc }
  postgres-password: { file: secrets/postgres-password }

volumes:
  server-1:
  server-2:
  postgres:
  s3:
