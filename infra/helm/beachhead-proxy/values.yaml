# The text of each file in the tarball. Give them with --set-file, as in --set-file global.config=config.yaml.
# The first three have the names that Uyuni's own chart uses. Without the fourth, the proxy is unmanaged.
global:
  config: ''
  httpd: ''
  ssh: ''
  beachhead: ''

# Only a name with a registry's host or a digest is pulled. Any other, such as this one, must be on the node already.
image: localhost/beachhead-proxy:latest
pullPolicy: IfNotPresent
imagePullSecrets: []

# A Secret of type kubernetes.io/tls, for a proxy whose certificate is not in its tarball.
tlsSecret: ''

service:
  # k3s serves this itself. Its Traefik has ports 80 and 443 unless k3s was started with --disable traefik.
  type: LoadBalancer
  annotations: {}

cache:
  # Without a size, the cache lies on the node that runs the pod, and starts empty after a move.
  # With one, it is a claim. Its class must be reachable from every node, or the pod cannot move.
  size: ''
  storageClass: ''
  # Without a size, the volume may hold max_cache_size_mb of config.yaml and this much more, which is for boot files.
  extraMb: 10240

# How long the pod stays bound to a node that has gone silent.
moveAfterSeconds: 30

resources:
  requests:
    cpu: 100m
    memory: 256Mi
