apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: piraeus
  namespace: kube-system
spec:
  interval: 12h
  url: ${CHART_URL_PREFIX}piraeus.io/helm-charts
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: snapshot-controller
  namespace: kube-system
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  interval: 30m
  timeout: 10m
  chart:
    spec:
      chart: snapshot-controller
      version: ${SNAPSHOT_CONTROLLER_VERSION}
      sourceRef: {kind: HelmRepository, name: piraeus}
  install:
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  upgrade:
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  values:
    installCRDs: true
    controller:
      resources:
        requests: {cpu: 10m, memory: 32Mi}
