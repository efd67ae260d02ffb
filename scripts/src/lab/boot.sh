#!/bin/sh
# Boots one lab host, inside its new namespaces, and stays to hold them open.
# Arguments: the host's name, its folder, its address, and the hub's address.
set -eu
name=$1 folder=$2 address=$3 hub=$4

# A host sees the machine's files, and what it writes in these folders stays its own.
for path in /etc /usr /opt /srv /var/cache /var/log /var/lib/apt /var/lib/dpkg /var/backups /var/lib/containers; do
  [ -d $path ] || continue
  layer=$folder/disk$path
  mkdir -p "$layer/upper" "$layer/work"
  mount -t overlay overlay -o "lowerdir=$path,upperdir=$layer/upper,workdir=$layer/work" $path
done
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/lock /etc/docker "$folder/home" "$folder/log"

hostname "$name"
rm -f /etc/hosts /etc/resolv.conf
printf '127.0.0.1 localhost\n%s %s.lab.test %s\n' "$address" "$name" "$name" >/etc/hosts
printf 'nameserver %s\nsearch lab.test\n' "$hub" >/etc/resolv.conf
echo '{ "insecure-registries": ["hub.lab.test:5000"] }' >/etc/docker/daemon.json
cp -P "$folder"/../bin/* /usr/local/bin/
[ ! -e "$folder/mounts.sh" ] || sh "$folder/mounts.sh" "$folder" "beachhead-$name"

# There is no systemd here, so a loop brings each service back.
for service in "$folder"/services/*; do
  log=$folder/log/${service##*/}.log
  while :; do
    sh "$service" >>"$log" 2>&1 &
    echo $! >"/run/${service##*/}.service"
    wait $! || true
    sleep 1
  done &
done

echo $$ >"$folder/holder.pid"
exec sleep infinity
