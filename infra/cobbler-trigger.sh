#!/bin/sh
# Uploads Cobbler's TFTP tree after each sync. Install it as /var/lib/cobbler/triggers/sync/post/beachhead.
# It never asks Cobbler for a sync, so it cannot loop. If the upload fails, so does Cobbler's sync.
set -eu

# BEACHHEAD_URL, BEACHHEAD_TOKEN and BEACHHEAD_CA; optionally PATH, TREE and OPTIONS.
# Make the token with "beachhead token create cobbler --role uploader".
settings=/etc/beachhead/cobbler.env
if [ -e $settings ]; then
  set -a
  # shellcheck disable=SC1090
  . $settings
  set +a
fi

configured=$(sed -n "s/^tftpboot_location:[ \"']*\([^\"'#]*[^ \"'#]\).*/\1/p" /etc/cobbler/settings.yaml 2>/dev/null || true)

# Cobbler waits for its triggers, so this one does not wait for the proxies.
set -f
# shellcheck disable=SC2086
exec beachhead cobbler sync --trigger --no-wait --tree "${TREE:-${configured:-/srv/tftpboot}}" ${OPTIONS:-} >&2
