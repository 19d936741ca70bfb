# One proxy for each admin UI that has no login of its own. The route's only backend
# is the proxy, so when the proxy is missing or down the UI is unreachable, not open.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - repository.yaml
  - hubble.yaml
  - longhorn.yaml
configMapGenerator:
  - name: login-values
    namespace: oauth2-proxy
    files: [values.yaml]
    options:
      # The headlamp tier refers to it by this name.
      disableNameSuffixHash: true
      labels:
        reconcile.fluxcd.io/watch: Enabled
