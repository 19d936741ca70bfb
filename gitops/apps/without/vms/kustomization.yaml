apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {labelSelector: coldstart/needs-vms}
    patch: '{"$patch": "delete", "apiVersion": "v1", "kind": "Any", "metadata": {"name": "any"}}'
