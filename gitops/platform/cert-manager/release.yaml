apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: jetstack
  namespace: cert-manager
spec:
  interval: 12h
  url: ${CHART_URL_PREFIX}charts.jetstack.io
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: cert-manager
  namespace: cert-manager
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  interval: 30m
  timeout: 10m
  chart:
    spec:
      chart: cert-manager
      version: ${CERT_MANAGER_VERSION}
      sourceRef: {kind: HelmRepository, name: jetstack}
  install:
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  upgrade:
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  values:
    crds:
      enabled: true
      keep: true
    # The LAN's resolver may answer for the domain itself, and never show the challenge.
    dns01RecursiveNameservers: 1.1.1.1:53,1.0.0.1:53
    dns01RecursiveNameserversOnly: true
    resources:
      requests: {cpu: 10m, memory: 64Mi}
    webhook:
      replicaCount: ${CONTROLLER_REPLICAS}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
    cainjector:
      resources:
        requests: {cpu: 10m, memory: 64Mi}
    prometheus:
      servicemonitor:
        enabled: true
