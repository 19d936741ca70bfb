apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: longhorn-login
  namespace: oauth2-proxy
spec:
  interval: 30m
  timeout: 10m
  chart:
    spec:
      chart: oauth2-proxy
      version: ${OAUTH2_PROXY_VERSION}
      sourceRef: {kind: HelmRepository, name: oauth2-proxy}
  install:
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  upgrade:
    strategy: {name: RetryOnFailure, retryInterval: 1m}
  valuesFrom:
    - {kind: ConfigMap, name: login-values}
  values:
    config:
      upstreams: ["http://longhorn-frontend.longhorn-system.svc"]
    extraArgs:
      redirect-url: https://longhorn.${DOMAIN}/oauth2/callback
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: longhorn
  namespace: oauth2-proxy
spec:
  parentRefs:
    - {name: main, namespace: gateway, sectionName: https}
  hostnames:
    - longhorn.${DOMAIN}
  rules:
    - backendRefs:
        - {name: longhorn-login-oauth2-proxy, port: 80}
