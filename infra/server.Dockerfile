# The context is this folder, with what "npm pack" wrote in it.
ARG BASE=node:24-trixie-slim
FROM ${BASE}
COPY beachhead-*.tgz /tmp/
RUN npm install --global --ignore-scripts /tmp/beachhead-*.tgz && rm -rf /tmp/beachhead-*.tgz /root/.npm
CMD ["beachhead", "server"]
