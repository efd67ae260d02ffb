# Stands in for the images of a Kubernetes control plane, where there is no registry to pull them from.
ARG BASE=debian:trixie-slim

# Debian's programs need the C library, which is all that goes with them.
FROM ${BASE} AS packages
RUN apt-get update && apt-get install -y --no-install-recommends etcd-server etcd-client && rm -rf /var/lib/apt/lists/*
RUN mkdir -p /bare/tmp /bare/usr/local/bin && cp /usr/bin/etcd /bare/usr/local/bin/ \
 && cp -L --parents $(ldd /usr/bin/etcd | grep -o '/[^ ]*') /bare

# Kubernetes' build of etcd 3.6 has no etcdutl, and its etcdctl cannot restore. Debian's can, so it is left out.
FROM scratch AS etcd-3.6
COPY --from=packages /bare /
ENV PATH=/usr/local/bin

# Its build of 3.5 has no etcdutl either.
FROM etcd-3.6 AS etcd-3.5
COPY --from=packages /usr/bin/etcdctl /usr/local/bin/

# kubeadm names each pod's program itself, so one image serves under every other name, and as the pause image.
FROM ${BASE} AS control-plane
COPY kube-* /usr/local/bin/
CMD ["sleep", "infinity"]
