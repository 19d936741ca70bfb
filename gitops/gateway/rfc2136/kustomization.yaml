# Follows the component letsencrypt, and replaces its solver.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: ClusterIssuer, name: letsencrypt-.*}
    patch: |
      - op: replace
        path: /spec/acme/solvers/0/dns01
        value:
          rfc2136:
            nameserver: ${RFC2136_HOST}:${RFC2136_PORT}
            tsigKeyName: ${RFC2136_KEY_NAME_QUOTED}
            tsigAlgorithm: HMACSHA${RFC2136_SHA_BITS}
            tsigSecretSecretRef: {name: rfc2136, key: tsig-secret}
