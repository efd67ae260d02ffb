#!/bin/sh
# Makes the secrets and the bucket that compose.yaml needs. It can be run again, and keeps what there is.
# Argument: the name at which sites reach this machine.
set -eu
cd "$(dirname "$0")"
case ${1:-} in
  '' | *[!A-Za-z0-9.-]*) echo 'Give the name at which sites reach this machine, as in: ./prepare.sh hub.example.com' >&2 && exit 2 ;;
esac

random() { od -An -vtx1 -N"$1" /dev/urandom | tr -d ' \n'; }
garage() { docker compose exec -T s3 /garage "$@"; }

umask 077
mkdir -p secrets
for name in master-key s3-key garage-rpc postgres-password; do
  [ -s "secrets/$name" ] || random 32 >"secrets/$name"
done
# The containers that read these files do not run as root. The folder's mode keeps this machine's users from the password.
chmod 644 secrets/postgres-password temporal*
[ -s .env ] || printf 'HUB=%s\nS3_KEY_ID=GK%s\n' "$1" "$(random 12)" >.env
key=$(sed -n 's/^S3_KEY_ID=//p' .env)

docker compose up --detach s3
tries=0
until garage status >/dev/null 2>&1; do
  [ $((tries += 1)) -lt 60 ] || { echo 'Garage did not start. See "docker compose logs s3".' >&2 && exit 1; }
  sleep 1
done
if ! garage layout show | grep -q 'layout version: [1-9]'; then
  garage layout assign --zone hub --capacity 100G "$(garage node id --quiet | cut -d @ -f 1)"
  garage layout apply --version 1
fi
garage bucket info beachhead >/dev/null 2>&1 || garage bucket create beachhead
garage key info "$key" >/dev/null 2>&1 || garage key import --yes -n beachhead "$key" "$(cat secrets/s3-key)" >/dev/null
garage bucket allow --read --write beachhead --key "$key" >/dev/null
echo 'Now run: docker compose up --detach --build'
