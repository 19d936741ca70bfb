# Objects of the platform tier's controllers. Nothing here may wait on a service
# outside the cluster: every app waits on this tier.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - network
  - policies
  - monitors
