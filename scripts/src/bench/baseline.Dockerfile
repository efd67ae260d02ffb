# What the proxy is measured against, from the same Debian as its own image.
ARG BASE=debian:trixie-slim
FROM ${BASE}
RUN apt-get update \
 && apt-get install -y --no-install-recommends apache2 nginx squid \
 && rm -rf /var/lib/apt/lists/*
