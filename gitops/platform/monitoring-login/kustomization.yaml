# Grafana logs in through Keycloak. It calls Keycloak only when someone does, so
# it can start first; its own admin account still works while Keycloak is down.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: patch.yaml
