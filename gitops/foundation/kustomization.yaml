# What Secrets and the other charts need first. This tier never prunes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - monitoring-crds.yaml
  - snapshot-controller.yaml
