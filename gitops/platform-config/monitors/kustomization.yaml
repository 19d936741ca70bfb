# Inert while monitoring is off. Charts that emit their own monitor need only alerts here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - cert-manager.yaml
  - cilium.yaml
  - flux.yaml
  - k3s.yaml
  - kyverno.yaml
  - longhorn.yaml
