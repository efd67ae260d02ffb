#!/bin/sh
# The kubelet's service. Arguments: the archive of images, and the host's cgroup.
set -eu
archive=$1 cgroup=$2

if [ ! -e /var/lib/containerd/imported ]; then
  gzip -dc "$archive" | ctr -n k8s.io images import -
  touch /var/lib/containerd/imported
fi

# kubeadm writes the configuration, and starts and stops the kubelet through systemctl.sh.
until [ -s /var/lib/kubelet/config.yaml ] && [ ! -e /run/kubelet.stopped ]; do sleep 0.2; done
# shellcheck source=/dev/null
. /var/lib/kubelet/kubeadm-flags.env

touch /run/kubelet.running
trap 'rm /run/kubelet.running' EXIT

# Flags win over the configuration, so an ordinary kubeadm file works on these unusual hosts.
# shellcheck disable=SC2086
kubelet --config /var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS \
  --bootstrap-kubeconfig /etc/kubernetes/bootstrap-kubelet.conf --kubeconfig /etc/kubernetes/kubelet.conf \
  --cgroup-driver cgroupfs --cgroup-root "/$cgroup" --oom-score-adj 0 --fail-swap-on=false \
  --eviction-hard 'memory.available<1Mi' --image-gc-high-threshold 100 &

while [ ! -e /run/kubelet.stopped ] && kill -0 $! 2>/dev/null; do sleep 0.3; done
kill $! 2>/dev/null && wait $!
