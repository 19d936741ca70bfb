apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: oauth2-proxy
  namespace: oauth2-proxy
spec:
  interval: 12h
  url: ${CHART_URL_PREFIX}oauth2-proxy.github.io/manifests
