# Ahead of platform, whose controllers claim volumes. This tier never prunes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - longhorn.yaml
  - classes.yaml
