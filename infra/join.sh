#!/bin/sh
# Joins this host to a Beachhead fleet. The pasted line checks this file's digest, then gives it the
# token on standard input. It needs curl, coreutils, and either Docker or Podman with systemd.
set -eu

CLOCK_TOLERANCE=300
DOWNLOAD_TRIES=30
BOOT_UNIT=/etc/systemd/system/beachhead-node.service

say() { printf '%s\n' "$*" >&2; }
fail() { say "beachhead: $*"; exit 1; }
digest_of() { sha256sum <"$1" | cut -d ' ' -f 1; }
# The HTTP proxy's address may hold a password, so it reaches curl through a built-in and a pipe.
fetch() { { [ -z "$proxy" ] || printf 'proxy="http://%s"\nnoproxy=""\n' "$proxy"; } | curl -K - -sSg --connect-timeout 30 "$@"; }
from_gateway() { fetch --cacert "$work/root.pem" "$@"; }

has() { command -v "$1" >/dev/null; }

# A "docker" command may be Podman's script of that name, or a client with no engine on this host.
is_podman_host() {
  has podman || return 1
  [ ! -e $BOOT_UNIT ] && has docker || return 0
  docker version 2>/dev/null | grep -q Podman || { [ ! -S "$socket" ] && ! has dockerd; }
}

find_engine() {
  case ${DOCKER_HOST:-} in
    '') socket=/var/run/docker.sock ;;
    unix://*) socket=${DOCKER_HOST#unix://} ;;
    *) fail "DOCKER_HOST names another machine. Paste the line there, or use \"beachhead node add --engine\"." ;;
  esac
  if is_podman_host; then use_podman; else use_docker; fi
}

use_docker() {
  engine=docker
  has docker || fail 'There is no "docker" or "podman" command here. Install one, and paste the line again.'
  architecture=$(docker version -f '{{.Server.Arch}}') || fail "Cannot use the engine at $socket. Start it, or paste the line as root."
  case $(docker info -f '{{.SecurityOptions}}' 2>/dev/null) in
    *name=rootless*) fail "This Docker is rootless, so a proxy could not listen on the host's network. Use an engine that runs as root." ;;
    *name=userns*) fail "This Docker has userns-remap on, so the worker could use neither its socket nor the host's network. Turn that off in daemon.json." ;;
  esac
}

use_podman() {
  engine=podman socket=/run/podman/podman.sock
  [ "$(id -u)" = 0 ] || fail "Podman would be rootless here, so a proxy could not listen on the host's network. Paste the line as root."
  [ -d /run/systemd/system ] || fail 'Podman needs systemd to bring its containers back after a reboot, and systemd does not run here. Use Docker.'
  architecture=$(podman info -f '{{.Host.Arch}}') || fail 'Podman does not work here. Mend that, and paste the line again.'
}

# Podman has no daemon to start containers at boot, and before 5.8 its own unit starts only those with the policy
# "always". That policy would also start the old container that a replacement has stopped, beside the new one.
set_up_podman() {
  ours='podman ps --all --filter label=io.beachhead.role --filter restart-policy=unless-stopped --format {{.Names}}'
  cat >$BOOT_UNIT <<EOF
[Unit]
Description=Beachhead's worker and proxies
Wants=network-online.target podman.socket
After=network-online.target podman.socket

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=-/bin/sh -c 'for name in \$\$($ours); do \\
    case \$\$name in *_previous) podman container exists \$\${name%%_previous} && continue ;; esac; \\
    podman start \$\$name; \\
  done'
ExecStop=-/bin/sh -c '$ours | xargs -r podman stop --time 15'

[Install]
WantedBy=multi-user.target
EOF
  systemctl daemon-reload
  systemctl --quiet enable --now podman.socket beachhead-node.service
  say 'Turned on podman.socket, and installed beachhead-node.service to start the containers after a reboot'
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

# The containerd store takes no xz layers, so they are unpacked here. /tmp may be too small for them.
load_xz_archive() {
  unpacked=$folder/unpacked
  rm -rf "$unpacked" && mkdir "$unpacked" && tar -xf "$archive" -C "$unpacked" || return
  (
    set +f && cd "$unpacked" || exit
    for layer in new-*; do xz -dc <"$layer" >plain && mv plain "$layer" || exit; done
    tar -cf - -- * | $engine load -q >/dev/null
  )
}

load_archive() {
  if [ "$packing" = xz ]; then load_xz_archive; else $engine load -q <"$archive" >/dev/null; fi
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
    held=$(wc -c <"$archive")
    from_gateway -f -C - --speed-limit 100 --speed-time 60 -o "$archive" "https://$gateway/v1/images/$digest" || sleep 5
    # A slow link that drops often needs many tries, so only those that brought nothing count.
    [ "$(wc -c <"$archive")" = "$held" ] || tries=0
  done
  if [ "$(digest_of "$archive")" != "$digest" ]; then
    rm -f "$archive"
    fail 'The image does not have the digest that the gateway gave for it. Paste the line again.'
  fi
  # Docker's containerd store keeps an image that it could not unpack, and may say that it has loaded it.
  if ! { load_archive && trial=$($engine create --network none "$image"); }; then
    $engine rmi "$image" >/dev/null 2>&1 || true
    fail 'The engine could not unpack the image. Its disk may be full. Make room, and paste the line again.'
  fi
  $engine rm "$trial" >/dev/null
  rm -f "$archive"
}

fetch_image() {
  query=architecture=$architecture
  ! { has xz && has tar; } || query="$query&xz=1"
  status=$(from_gateway -w '%{http_code}' -o "$work/image" "https://$gateway/v1/worker-image?$query")
  [ "$status" = 200 ] || fail "$(sed 's/.*"message":"\(.*\)"}}/\1/; s/\\"/"/g' "$work/image")"
  read -r image digest size packing <"$work/image"
  if $engine image inspect "$image" >/dev/null 2>&1; then
    return
  elif [ -n "$digest" ]; then
    download_image
  else
    say "Pulling $image"
    $engine pull -q "$image" >/dev/null
  fi
}

choose_install() {
  case ${BEACHHEAD_ACCESS:-} in
    '') install='install' ;;
    never) install='install-without-access' ;;
    *) fail 'BEACHHEAD_ACCESS must be "never", or not be set. Only the server turns access on.' ;;
  esac
}

# An older image knows no such command, and would answer only with a list of its own.
check_can_refuse() {
  $engine run --rm --network none --log-driver none --entrypoint test "$image" -e /opt/beachhead/node-tunnels.js ||
    fail "The server's worker image is too old to keep a refusal. Run \"beachhead image push\" there, and paste the line again."
}

# An invitation's line has "@" for the node's name.
ask_under_host_name() {
  name=$(uname -n)
  case $name in
    localhost | localhost.*) fail "This host is called $name, like many others. Give it a host name of its own, and paste the line again." ;;
    '' | [!A-Za-z0-9]* | *[!A-Za-z0-9] | *[!A-Za-z0-9._-]*) fail "The host name \"$name\" cannot be a node's. Use letters, digits and inner hyphens, and paste the line again." ;;
  esac
  [ ${#name} -le 63 ] || fail 'The host name is longer than 63 characters. Shorten it, and paste the line again.'
  token=bh1/$name/${token#bh1/@/}
}

read -r token
case $token in bh1/@/*) ask_under_host_name ;; esac
# A here-document would put the secret in a file, so the fields are cut by the shell itself.
fields=${token#bh1/*/}
gateways=${fields%%/*}
fields=${fields#*/}
pin=${fields%%/*}
fields=${fields#*/}/
proxy=${fields#*/}
proxy=${proxy%/}

set -f
unpacked=
work=$(mktemp -d)
trap 'rm -rf "$work" ${unpacked:+"$unpacked"}' EXIT

choose_install
find_engine
fetch_root
check_clock
fetch_image
[ $install = install ] || check_can_refuse
[ $engine = docker ] || set_up_podman
echo "$token" | $engine run --rm -i --network none --security-opt label=disable --log-driver none \
  -v "$socket:/run/docker.sock" "$image" $install "$image" "$socket"
