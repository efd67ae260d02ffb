#!/bin/sh
# Runs in Temporal's admin-tools image at each "docker compose up", and changes only what is missing or out of date.
# Argument: "schema", before Temporal starts, or "namespace", after.
set -eu

if [ "$1" = schema ]; then
  SQL_PASSWORD=$(cat /run/secrets/postgres-password)
  export SQL_PASSWORD
  for pair in temporal:temporal temporal_visibility:visibility; do
    tool="temporal-sql-tool --plugin postgres12 --endpoint postgres --port 5432 --user temporal --database ${pair%:*}"
    $tool create-database
    $tool setup-schema --version 0.0
    $tool update-schema --schema-dir "/etc/temporal/schema/postgresql/v12/${pair#*:}/versioned"
  done
else
  export TEMPORAL_ADDRESS=temporal:7233
  tries=0
  until temporal operator namespace describe --namespace default >/dev/null 2>&1 ||
    temporal operator namespace create --namespace default --retention 720h; do
    [ $((tries += 1)) -lt 60 ] || { echo 'Temporal did not start. See "docker compose logs temporal".' >&2 && exit 1; }
    sleep 2
  done
fi
