# Both operators create their own ServiceMonitors and alerts about themselves.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - kubevirt.yaml
  - cdi.yaml
  - import-progress.yaml
  - alerts.yaml
configMapGenerator:
  - name: dashboard-vms
    namespace: monitoring
    files: [vms.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
      annotations:
        kustomize.toolkit.fluxcd.io/substitute: disabled
