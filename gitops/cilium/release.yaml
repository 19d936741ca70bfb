apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: cilium
  namespace: kube-system
spec:
  interval: 12h
  url: ${CHART_URL_PREFIX}helm.cilium.io
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: cilium
  namespace: kube-system
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  # These three name the release that the bootstrap made. Changing one uninstalls the CNI.
  releaseName: cilium
  targetNamespace: kube-system
  storageNamespace: kube-system
  interval: 30m
  timeout: 10m
  chart:
    spec:
      chart: cilium
      version: ${CILIUM_VERSION}
      sourceRef: {kind: HelmRepository, name: cilium}
  install:
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  upgrade:
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  valuesFrom:
    - {kind: ConfigMap, name: cilium-values}
