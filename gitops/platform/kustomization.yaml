# Controllers and their CRDs. Their objects go in platform-config or later.
# internal/tiers/graph.go adds the components that a stack switches on.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - cert-manager
  - cloudnative-pg
  - kyverno
