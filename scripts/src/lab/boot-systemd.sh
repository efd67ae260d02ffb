#!/bin/sh
# Boots a lab host that has a Debian 13 of its own. It runs as process 1 of the host's new namespaces.
# Arguments: the host's name, its folder, its address, the hub's address, the checkout, and the machine's Node.
set -eu
name=$1 folder=$2 address=$3 hub=$4 checkout=$5 node=$6
root=$folder/root

# /proc is still the machine's, so this is the id by which the machine knows this process.
read -r pid _ </proc/self/stat

mkdir -p "$root" "$folder/disk/upper" "$folder/disk/work"
mount -t overlay overlay -o "lowerdir=$folder/base,upperdir=$folder/disk/upper,workdir=$folder/disk/work" "$root"
cd "$root"

bind() {
  if [ -d "$1" ]; then mkdir -p "$2"; else [ -e "$2" ] || : >"$2"; fi
  mount --bind -o "${3:-rw}" "$1" "$2"
}

# An engine's overlays cannot lie on another overlay.
for store in containers containerd docker; do
  mkdir -p "$folder/docker/$store"
  bind "$folder/docker/$store" var/lib/$store
done
mkdir -p "$folder/home" "$folder/log"
bind "$folder/home" root
bind "$folder/log" var/log/journal
bind "$checkout" opt/beachhead ro
bind "$node" usr/local/bin/node ro
printf '#!/bin/sh\nexec node /opt/beachhead/dist/cli/main.js "$@"\n' >usr/local/bin/beachhead
chmod 755 usr/local/bin/beachhead

echo "$name" >etc/hostname
printf '127.0.0.1 localhost\n%s %s.lab.test %s\n' "$address" "$name" "$name" >etc/hosts
printf 'nameserver %s\nsearch lab.test\n' "$hub" >etc/resolv.conf

# Of the kernel's settings, the host can change only those of its own network.
mount -t proc proc proc
mount --bind proc/sys/net proc/sys/net
mount --rbind proc/sys proc/sys
mount -o remount,bind,ro proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 tmpfs run
mount -t tmpfs -o mode=755 tmpfs dev
for device in null zero full random urandom tty; do bind /dev/$device dev/$device; done
mkdir dev/pts
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx

echo "$pid" >"$folder/holder.pid"
pivot_root . mnt
umount --lazy /mnt
mount --make-rshared /
exec env -i container=lab /usr/lib/systemd/systemd
