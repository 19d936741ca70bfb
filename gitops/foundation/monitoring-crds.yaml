apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: prometheus-community
  namespace: monitoring
spec:
  interval: 12h
  url: ${CHART_URL_PREFIX}prometheus-community.github.io/helm-charts
---
# Longhorn's chart emits a ServiceMonitor, and Prometheus needs a Longhorn volume.
# The CRDs on their own break that loop, and let monitors exist with monitoring off.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: prometheus-operator-crds
  namespace: monitoring
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  interval: 30m
  timeout: 10m
  chart:
    spec:
      chart: prometheus-operator-crds
      version: ${PROMETHEUS_CRDS_VERSION}
      sourceRef: {kind: HelmRepository, name: prometheus-community}
  install:
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  upgrade:
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  values:
    crds:
      annotations:
        helm.sh/resource-policy: keep
