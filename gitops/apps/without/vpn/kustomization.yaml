# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: []
patches:
  - target:
      labelSelector: coldstart/needs-vpn
    patch: |
      apiVersion: v1
      kind: Any
      metadata:
        name: any
      $patch: delete
