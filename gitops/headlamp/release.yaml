apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: headlamp
  namespace: headlamp
spec:
  interval: 12h
  url: ${CHART_URL_PREFIX}kubernetes-sigs.github.io/headlamp
---
# Behind the login, Headlamp asks for a Kubernetes token and acts with its rights.
# Its own OIDC mode would make the API server depend on a Keycloak that runs on it.
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: headlamp
  namespace: headlamp
spec:
  interval: 30m
  timeout: 10m
  chart:
    spec:
      chart: headlamp
      version: ${HEADLAMP_VERSION}
      sourceRef: {kind: HelmRepository, name: headlamp}
  install:
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  upgrade:
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  values:
    config:
      oidc:
        secret:
          create: false
    # The chart's default is cluster-admin.
    clusterRoleBinding:
      clusterRoleName: view
    resources:
      requests: {cpu: 10m, memory: 64Mi}
