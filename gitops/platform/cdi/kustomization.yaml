apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - https://github.com/kubevirt/containerized-data-importer/releases/download/v1.66.0/cdi-operator.yaml
commonAnnotations:
  # Switching VMs off leaves the operator, without which its CRDs, and the VMs and
  # disks in them, could not be removed in order.
  kustomize.toolkit.fluxcd.io/prune: disabled
  # Upstream's text is not ours to substitute into.
  kustomize.toolkit.fluxcd.io/substitute: disabled
