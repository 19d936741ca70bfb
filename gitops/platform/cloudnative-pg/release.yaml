apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: cloudnative-pg
  namespace: cnpg-system
spec:
  interval: 12h
  url: ${CHART_URL_PREFIX}cloudnative-pg.github.io/charts
---
# Installed with login off too: a database that outlives Keycloak still needs its operator.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: cloudnative-pg
  namespace: cnpg-system
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  interval: 30m
  timeout: 10m
  chart:
    spec:
      chart: cloudnative-pg
      version: ${CLOUDNATIVE_PG_VERSION}
      sourceRef: {kind: HelmRepository, name: cloudnative-pg}
  install:
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  upgrade:
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  values:
    # The operator is what promotes a standby, so it must outlive a node too.
    replicaCount: ${LOGIN_REPLICAS}
    topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: cloudnative-pg}
    resources:
      requests: {cpu: 25m, memory: 100Mi}
    monitoring:
      podMonitorEnabled: true
