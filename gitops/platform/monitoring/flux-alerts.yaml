apiVersion: notification.toolkit.fluxcd.io/v1beta3
kind: Provider
metadata:
  name: alertmanager
  namespace: flux-system
spec:
  type: alertmanager
  address: http://kube-prometheus-stack-alertmanager.monitoring.svc:9093/api/v2/alerts/
---
# A failed HelmRelease shows up as its tier failing its health check.
apiVersion: notification.toolkit.fluxcd.io/v1beta3
kind: Alert
metadata:
  name: failures
  namespace: flux-system
spec:
  providerRef: {name: alertmanager}
  eventSeverity: error
  eventSources:
    - {kind: GitRepository, name: "*"}
    - {kind: Kustomization, name: "*"}
    - {kind: ImageUpdateAutomation, name: "*"}
