apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - prometheus.yaml
  - grafana.yaml
  - loki.yaml
  - alloy.yaml
  - flux-alerts.yaml
