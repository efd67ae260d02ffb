#!/bin/sh
# Writes the configuration of a stock Uyuni proxy to standard output, as a tarball for "beachhead proxy import".
# Run it as root on the proxy's host. It changes nothing there. Its output holds the proxy's private keys.
#
#   sh mgrpxy-export.sh [FOLDER] >proxy.tar.gz
set -eu
umask 077
folder=${1:-/etc/uyuni/proxy}

fail() {
  echo "$*" >&2
  exit 1
}

print_secret() {
  podman secret inspect --showsecret --format '{{.SecretData}}' "$1" 2>/dev/null && return
  # Debian 12's Podman cannot show a secret. Its default driver keeps each in base64, in one JSON file.
  id=$(podman secret inspect --format '{{.ID}}' "$1") &&
    store=$(podman secret inspect --format '{{.Spec.Driver.Options.path}}' "$1") &&
    sed -n "s/.*\"$id\": *\"\([^\"]*\)\".*/\1/p" "$store/secretsdata.json" | base64 -d
}

# The names of the secrets are taken from the unit that mounts them, so they are those that the proxy runs with.
mounted_secrets() {
  unit=$folder/../../systemd/system/uyuni-proxy-httpd.service
  # A folder that was copied from another host must not get the secrets of this host's proxy.
  grep -qsF -- "$folder:/etc/uyuni" "$unit" || return 0
  grep -v '^[[:space:]]*[#;]' "$unit" | grep -oE -- '--secret[= ]+[^[:space:]]+' | sed 's/^--secret[= ]*//'
}

# All the work is in a function, since the shell may be reading this script from the input that podman would inherit.
main() {
  [ -f "$folder/config.yaml" ] || fail "There is no $folder/config.yaml. Name the folder in which mgrpxy keeps it."
  [ ! -t 1 ] || fail 'The tarball goes to standard output. Redirect that to a file.'
  folder=$(CDPATH='' cd -- "$folder" && pwd)
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  trap 'exit 1' HUP INT PIPE TERM
  mkdir "$work/proxy" "$work/podman-secrets"

  for file in "$folder"/*; do
    case ${file##*/} in
      config.yaml | httpd.yaml | ssh.yaml) cat "$file" >"$work/proxy/${file##*/}" || fail 'Run this as root.' ;;
      # The import warns of each other file, and needs only its name for that.
      *) : >"$work/proxy/${file##*/}" ;;
    esac
  done

  for mount in $(mounted_secrets); do
    name=$(echo "$mount" | sed 's/.*source=//; s/,.*//')
    target=$(echo "$mount" | sed 's/.*target=//; s/,.*//; s|.*/||')
    case $target in
      RHN-ORG-TRUSTED-SSL-CERT | server.crt | server.key | systemid)
        if ! print_secret "$name" >"$work/podman-secrets/$target" || [ ! -s "$work/podman-secrets/$target" ]; then
          fail "Cannot read the Podman secret $name, which holds the proxy's $target. Check \"podman secret ls\" as root."
        fi
        ;;
    esac
  done
  tar -czf - -C "$work" proxy podman-secrets
}

main </dev/null
