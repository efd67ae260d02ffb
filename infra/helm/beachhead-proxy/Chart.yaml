apiVersion: v2
name: beachhead-proxy
description: A package and Salt proxy, run from its configuration tarball
type: application
version: 0.1.0
appVersion: 0.1.0
