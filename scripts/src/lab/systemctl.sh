#!/bin/sh
# Stands in for systemctl, as far as kubeadm uses it. kubelet.sh acts on the files that this writes.
set -eu
[ "$1" != daemon-reload ] || exit 0
[ "${2%.service}" = kubelet ] || { echo 'Loaded: not-found'; exit 4; }

stop() {
  touch /run/kubelet.stopped
  while [ -e /run/kubelet.running ]; do sleep 0.1; done
}

case $1 in
  stop) stop ;;
  start) rm -f /run/kubelet.stopped ;;
  restart) stop && rm /run/kubelet.stopped ;;
  is-active) if [ -e /run/kubelet.running ]; then echo active; else echo inactive && exit 3; fi ;;
esac
