# Two servers, Temporal on PostgreSQL with its UI, and Garage as S3. docs/guides/production.md has the steps.
# Secrets are bind mounts, since Compose's own secrets cannot be given the "z" that SELinux needs.
name: beachhead

x-service: &service
  restart: unless-stopped
  networks: [backend]
  logging: { driver: json-file, options: { max-size: 10m, max-file: '3' } }

x-server: &server
  <<: *service
  build: { context: ../.., dockerfile: infra/server.Dockerfile }
  image: localhost/beachhead-server
  # Compose would otherwise ask whatever listens on this host's port 80 or 443 for it, before building.
  pull_policy: never
  stop_grace_period: 30s
  networks: [default, backend]
  environment:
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

x-admin: &admin
  <<: *service
  image: temporalio/admin-tools:1.29.1-tctl-1.18.4-cli-1.5.0
  restart: 'no'
  entrypoint: [sh, /etc/beachhead/admin.sh]
  volumes:
    - ./temporal-admin.sh:/etc/beachhead/admin.sh:ro,z
    - &postgres-password ./secrets/postgres-password:/run/secrets/postgres-password:ro,z

services:
  server-1:
    <<: *server
    ports: ['7443:7443', '7480:7480']
    volumes:
      - server-1:/data
      - &master-key ./secrets/master-key:/data/master.key:ro,z
      - &s3-key ./secrets/s3-key:/run/secrets/s3-key:ro,z
    depends_on:
      temporal-namespace: { condition: service_completed_successfully }
      s3: { condition: service_started }

  server-2:
    <<: *server
    ports: ['7444:7443', '7482:7480']
    volumes: [server-2:/data, *master-key, *s3-key]
    # The first server to start creates the fleet in the store, and two must not do that at once.
    depends_on:
      server-1: { condition: service_healthy }

  postgres:
    <<: *service
    image: postgres:17
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres-password
    volumes: [postgres:/var/lib/postgresql/data, *postgres-password]
    healthcheck:
      test: [CMD, pg_isready, --host, localhost, --username, temporal]
      interval: 5s
      start_period: 2m

  temporal-schema:
    <<: *admin
    command: [schema]
    depends_on:
      postgres: { condition: service_healthy }

  temporal:
    <<: *service
    image: temporalio/server:1.29.1
    # It takes its password only from its environment. This keeps that out of "docker inspect".
    entrypoint:
      - sh
      - -c
      - >-
        SQL_PASSWORD=$$(cat /run/secrets/postgres-password)
        exec temporal-server --root /etc --config beachhead --env server --allow-no-auth start
    volumes:
      - ./temporal-server.yaml:/etc/beachhead/server.yaml:ro,z
      - ./temporal.yaml:/etc/beachhead/dynamic.yaml:ro,z
      - *postgres-password
    depends_on:
      temporal-schema: { condition: service_completed_successfully }

  temporal-namespace:
    <<: *admin
    command: [namespace]
    depends_on: [temporal]

  # The UI has no sign-in, so it publishes no port. The servers offer it under /temporal, behind their own sign-in.
  temporal-ui:
    <<: *service
    image: temporalio/ui:2.42.1
    environment: { TEMPORAL_ADDRESS: 'temporal:7233', TEMPORAL_UI_PUBLIC_PATH: /temporal }
    depends_on: [temporal]

  s3:
    <<: *service
    image: dxflrs/garage:v2.2.0
    volumes:
      - s3:/var/lib/garage
      - ./garage.toml:/etc/garage.toml:ro,z
      - ./secrets/garage-rpc:/run/secrets/garage-rpc:ro,z

networks:
  # Temporal has no authentication. The machine gets no address on this network, so its users cannot reach Temporal.
  backend:
    internal: true
    driver_opts: { com.docker.network.bridge.inhibit_ipv4: 'true' }

volumes:
  server-1:
  server-2:
  postgres:
  s3:
