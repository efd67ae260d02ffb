# enable-template
# Temporal's four services in one process, on PostgreSQL. The line above lets the password come from the environment.
log:
  stdout: true
  level: warn

persistence:
  # This can never be changed for an existing database.
  numHistoryShards: 64
  defaultStore: default
  visibilityStore: visibility
  # Each of the four services has its own pools, so these make 80 connections. PostgreSQL allows 100.
  datastores:
    default:
      sql: &postgres
        pluginName: postgres12
        connectProtocol: tcp
        connectAddr: postgres:5432
        user: temporal
        password: '{{ env "SQL_PASSWORD" }}'
        maxConnLifetime: 1h
        databaseName: temporal
        maxConns: 15
        maxIdleConns: 15
    visibility:
      sql:
        <<: *postgres
        databaseName: temporal_visibility
        maxConns: 5
        maxIdleConns: 5

global:
  membership:
    broadcastAddress: 127.0.0.1

services:
  frontend:
    rpc: { grpcPort: 7233, membershipPort: 6933, bindOnIP: 0.0.0.0 }
  history:
    rpc: { grpcPort: 7234, membershipPort: 6934, bindOnLocalHost: true }
  matching:
    rpc: { grpcPort: 7235, membershipPort: 6935, bindOnLocalHost: true }
  worker:
    rpc: { grpcPort: 7239, membershipPort: 6939, bindOnLocalHost: true }

clusterMetadata:
  enableGlobalNamespace: false
  failoverVersionIncrement: 10
  masterClusterName: active
  currentClusterName: active
  clusterInformation:
    active: { enabled: true, initialFailoverVersion: 1, rpcAddress: '127.0.0.1:7233' }

dynamicConfigClient:
  filepath: /etc/beachhead/dynamic.yaml
  pollInterval: 60s
