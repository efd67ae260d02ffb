#!/bin/sh
# Run by boot.sh, inside the host's namespaces. Arguments: the host's folder and its cgroup.
set -eu
folder=$1 cgroup=$2

for path in /var/lib/kubelet /var/lib/etcd /var/lib/containerd /var/lib/cni; do
  mkdir -p $path "$folder/disk$path"
  mount --bind "$folder/disk$path" $path
done
mount --make-rshared /
cp -P "$folder"/bin/* /usr/local/bin/

# The kubelet would change these sysctls for the whole machine, so files with the values it wants are mounted over them.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  [ -e "/proc/sys/${setting%=*}" ] || continue
  file=$(mktemp -p /run)
  echo "${setting#*=}" >"$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done

if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  mkdir -p "/sys/fs/cgroup/$cgroup"
else
  for controller in /sys/fs/cgroup/*/; do mkdir -p "$controller$cgroup"; done
  for file in cpuset.cpus cpuset.mems; do cat /sys/fs/cgroup/cpuset/$file >"/sys/fs/cgroup/cpuset/$cgroup/$file"; done
fi
