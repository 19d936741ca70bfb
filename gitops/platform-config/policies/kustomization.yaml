# Each policy selects app namespaces in matchConstraints, which becomes its webhook's
# selector. So the API server never calls Kyverno for the CNI, Flux or storage, and
# they recover while it is down.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - default-deny.yaml
  - host-access.yaml
  - pod-labels.yaml
  - cdi-workers.yaml
  - secret-provenance.yaml
