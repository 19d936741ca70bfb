apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - release.yaml
configMapGenerator:
  - name: cilium-values
    namespace: kube-system
    files: [values.yaml]
    options:
      # This tier never prunes, so hashed names would pile up.
      disableNameSuffixHash: true
      labels:
        reconcile.fluxcd.io/watch: Enabled
