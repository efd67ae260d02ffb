# Stands in for the images of a Kubernetes control plane, where there is no registry to pull them from.
# kubeadm names each pod's program itself, so one image serves under every name, and as the pause image.
ARG BASE=debian:trixie-slim
FROM ${BASE}
RUN apt-get update && apt-get install -y --no-install-recommends etcd-server etcd-client && rm -rf /var/lib/apt/lists/*
COPY kube-* /usr/local/bin/
CMD ["sleep", "infinity"]
