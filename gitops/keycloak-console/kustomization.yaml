apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - job.yaml
  - people.yaml
configMapGenerator:
  - name: people
    namespace: keycloak
    files: [people.sh]
    options:
      annotations:
        kustomize.toolkit.fluxcd.io/substitute: disabled
