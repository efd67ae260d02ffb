# Both images. The context is dist/images, which "npm run build" writes.
# BASE may be any Debian 13 image with Node 24 on its PATH.
ARG BASE=node:24-trixie-slim

FROM ${BASE} AS node
LABEL io.beachhead.image=node
COPY releases /opt/beachhead/releases
COPY node.js /opt/beachhead/
ENTRYPOINT ["node", "/opt/beachhead/node.js"]
CMD ["run"]

FROM ${BASE} AS proxy
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates nginx tini \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/* /var/cache/debconf/*-old
LABEL io.beachhead.image=proxy
COPY proxy.js /opt/beachhead/
EXPOSE 80 443
ENTRYPOINT ["tini", "--", "node", "/opt/beachhead/proxy.js"]
