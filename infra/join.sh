#!/bin/sh
# Joins this host to a Beachhead fleet. The pasted line checks this file's digest, then gives it the
# token on standard input. It needs curl, coreutils and a docker CLI that reaches a local engine.
set -eu

CLOCK_TOLERANCE=300
DOWNLOAD_TRIES=30

say() { printf '%s\n' "$*" >&2; }
fail() { say "beachhead: $*"; exit 1; }
digest_of() { sha256sum <"$1" | cut -d ' ' -f 1; }
# The HTTP proxy's address may hold a password, so it reaches curl through a built-in and a pipe.
fetch() { { [ -z "$proxy" ] || printf 'proxy="http://%s"\nnoproxy=""\n' "$proxy"; } | curl -K - -sSg --connect-timeout 30 "$@"; }
from_gateway() { fetch --cacert "$work/root.pem" "$@"; }

find_engine() {
  command -v docker >/dev/null || fail 'There is no "docker" command here. Install Docker, and paste the line again.'
  case ${DOCKER_HOST:-} in
    '') socket=/var/run/docker.sock ;;
    unix://*) socket=${DOCKER_HOST#unix://} ;;
    *) fail "DOCKER_HOST names another machine. Paste the line there, or use \"beachhead node add --engine\"." ;;
  esac
  docker version >/dev/null || fail "Cannot use the engine at $socket. Start it, or paste the line as root."
  # A rootless engine is usually chosen by a docker context, and its socket is elsewhere.
  if [ -z "${DOCKER_HOST:-}" ] && docker info -f '{{.SecurityOptions}}' 2>/dev/null | grep -q rootless; then
    socket=$(docker context inspect -f '{{.Endpoints.docker.Host}}' | sed 's|^unix://||')
  fi
}

# This download is unverified, so it is trusted only if its digest matches the token's pin.
fetch_root() {
  for gateway in $(printf %s "$gateways" | tr , ' '); do
    fetch -fk -D "$work/headers" -o "$work/root.der" "https://$gateway/v1/roots/$pin" || continue
    [ "$(digest_of "$work/root.der")" = "$pin" ] || continue
    { echo '-----BEGIN CERTIFICATE-----'; base64 <"$work/root.der"; echo '-----END CERTIFICATE-----'; } >"$work/root.pem"
    return
  done
  fail "Nothing at $gateways has the fleet CA that this line pins."
}

# Without this, a wrong clock would show only as a certificate that is not yet valid.
check_clock() {
  server=$(sed -n 's/^beachhead-time: *\([1-9][0-9]*\).*/\1/p' "$work/headers" | head -n 1)
  offset=$(($(date +%s) - ${server:?}))
  direction='ahead of'
  [ "$offset" -ge 0 ] || { offset=$((-offset)); direction=behind; }
  [ "$offset" -gt $CLOCK_TOLERANCE ] || return 0
  fail "This host's clock is $((offset / 86400))d$((offset / 3600 % 24))h$((offset / 60 % 60))m$((offset % 60))s" \
    "$direction the server's. Set it, for example with \"timedatectl set-ntp true\", and paste the line again."
}

# The part that has arrived is kept, so a cut transfer resumes, even when the line is pasted again.
download_image() {
  folder=${XDG_CACHE_HOME:-${HOME:-$work}/.cache}/beachhead
  mkdir -p "$folder" 2>/dev/null || folder=$work
  archive=$folder/$digest.part
  say "Fetching the worker image ($((size / 1048576)) MiB) from $gateway"
  touch "$archive"
  tries=0
  while [ $(($(wc -c <"$archive"))) -lt "$size" ]; do
    [ $((tries += 1)) -le $DOWNLOAD_TRIES ] || fail 'The link keeps failing. Paste the line again to resume.'
    from_gateway -f -C - --speed-limit 100 --speed-time 60 -o "$archive" "https://$gateway/v1/images/$digest" || sleep 5
  done
  if [ "$(digest_of "$archive")" != "$digest" ]; then
    rm -f "$archive"
    fail 'The image does not have the digest that the gateway gave for it. Paste the line again.'
  fi
  docker load -q <"$archive" >/dev/null
  rm -f "$archive"
}

fetch_image() {
  status=$(from_gateway -w '%{http_code}' -o "$work/image" "https://$gateway/v1/worker-image")
  [ "$status" = 200 ] || fail "$(sed 's/.*"message":"\(.*\)"}}/\1/; s/\\"/"/g' "$work/image")"
  read -r image digest size <"$work/image"
  if docker image inspect "$image" >/dev/null 2>&1; then
    return
  elif [ -n "$digest" ]; then
    download_image
  else
    say "Pulling $image"
    docker pull -q "$image" >/dev/null
  fi
}

read -r token
# A here-document would put the secret in a file, so the fields are cut by the shell itself.
fields=${token#bh1/*/}
gateways=${fields%%/*}
fields=${fields#*/}
pin=${fields%%/*}
fields=${fields#*/}/
proxy=${fields#*/}
proxy=${proxy%/}

set -f
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

find_engine
fetch_root
check_clock
fetch_image
echo "$token" | docker run --rm -i --network none --security-opt label=disable --log-driver none \
  -v "$socket:/var/run/docker.sock" "$image" install "$image" "$socket"
