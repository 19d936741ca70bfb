# Follows the component letsencrypt, and replaces its solver.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: ClusterIssuer, name: letsencrypt-.*}
    patch: |
      - op: replace
        path: /spec/acme/solvers/0/dns01
        value:
          route53:
            # Route 53 is global, but the SDK wants a region.
            region: us-east-1
            accessKeyIDSecretRef: {name: route53, key: access-key}
            secretAccessKeySecretRef: {name: route53, key: secret-key}
