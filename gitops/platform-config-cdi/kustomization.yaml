# Kinds that exist only once the CDI object of platform-config is running. Flux
# dry-runs a whole tier before applying it, so beside that object they would deadlock.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - storage-profiles.yaml
