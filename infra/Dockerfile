# Both images. "beachhead image push" and "npm run images" put the context together.
# BASE may be any Debian 13 image with Node 24 on its PATH.
ARG BASE=docker.io/library/node:24-trixie-slim

# What both images have, so that it crosses a site's link once.
FROM ${BASE} AS common
# The time of the last "image push --rebuild". A new value keeps the builder from using its cache of this step.
ARG REBUILT
# xz unpacks the layers of the next image, and repository metadata.
RUN apt-get update && apt-get -y upgrade && apt-get install -y --no-install-recommends xz-utils \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/* /var/cache/debconf/*-old
COPY releases /opt/beachhead/releases

FROM common AS node
# A kubeadm recovery needs etcdutl, and Kubernetes' own build of etcd 3.6 has no tool that restores a snapshot.
RUN cd /tmp && apt-get update && apt-get download etcd-client etcd-server \
 && for package in etcd-*.deb; do dpkg-deb --extract "$package" etcd; done \
 && cp etcd/usr/bin/etcdutl /usr/local/bin/ \
 && install -D -m 644 etcd/usr/share/doc/etcd-client/copyright /usr/share/doc/etcdutl/copyright \
 && etcdutl version \
 && rm -rf etcd etcd-*.deb /var/lib/apt/lists/* /var/cache/apt/*
LABEL io.beachhead.image=node
ENV MALLOC_ARENA_MAX=1 MALLOC_MMAP_THRESHOLD_=32768
COPY node*.js /opt/beachhead/
# The worker mostly waits, and V8's compilers would take 10 MiB of memory to speed up nothing.
ENTRYPOINT ["node", "--optimize-for-size", "--liftoff-only", "--v8-pool-size=1", "--no-opt", "--no-maglev", "--no-sparkplug", "/opt/beachhead/node.js"]
CMD ["run"]

FROM common AS proxy
# bzip2 and zstd are for reading repository metadata when a cache is warmed.
# OpenSSH would pull in all of systemd for its sysusers, and makes host keys that every proxy would then share.
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates dnsmasq-base nginx libnginx-mod-http-lua tini bzip2 zstd \
    systemd-standalone-sysusers openssh-server \
 && rm -f /etc/ssh/ssh_host_* \
 && groupadd --gid 10022 mgrsshtunnel \
 && useradd --uid 10022 --gid 10022 --home-dir /run/beachhead/ssh --shell /bin/sh --password '*' mgrsshtunnel \
 && ln -s /var/cache/beachhead/boot/current/tree /srv/tftpboot \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/* /var/cache/debconf/*-old
LABEL io.beachhead.image=proxy
COPY proxy /opt/beachhead
VOLUME ["/var/cache/beachhead", "/var/log/beachhead"]
EXPOSE 80 443 4505 4506 8022 69/udp
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["node", "/opt/beachhead/proxy.js", "health"]
ENV MALLOC_ARENA_MAX=1
ENTRYPOINT ["tini", "--", "node", "--optimize-for-size", "--v8-pool-size=1", "--no-opt", "--no-maglev", "--no-sparkplug", "/opt/beachhead/proxy.js"]
