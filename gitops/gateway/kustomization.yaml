# No tier depends on this one, so a certificate that is slow to arrive holds up nothing else.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gateway.yaml
  - certificate.yaml
