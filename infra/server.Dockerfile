# The server's image. The context is the installed package, or a checkout that has been built.
ARG BASE=docker.io/library/node:24-trixie-slim
FROM ${BASE}
# ssh is for "node add --engine ssh://…".
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates openssh-client tini \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
WORKDIR /opt/beachhead
# npm leaves the lock file out of a package, so the build keeps a copy. Without it, the image would get untested versions.
COPY package.json dist/package-lock.json ./
RUN npm ci --omit=dev --ignore-scripts --no-audit --no-fund && rm -rf /root/.npm
COPY dist dist
RUN ln -s /opt/beachhead/dist/cli/main.js /usr/local/bin/beachhead
ENV BEACHHEAD_DATA=/data BEACHHEAD_LISTEN=0.0.0.0:7480 XDG_CACHE_HOME=/data/cache
VOLUME /data
EXPOSE 7443 7480
HEALTHCHECK --interval=15s --start-period=2m CMD ["beachhead", "image", "list"]
ENTRYPOINT ["tini", "--"]
CMD ["beachhead", "server"]
