apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - database.yaml
  - keycloak.yaml
  - realm.yaml
  - routes.yaml
  - monitors.yaml
