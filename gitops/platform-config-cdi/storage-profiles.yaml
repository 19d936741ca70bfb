# A profile carries its StorageClass's name. CDI makes one for each class, so Flux
# shares these and must not delete them.
apiVersion: cdi.kubevirt.io/v1beta1
kind: StorageProfile
metadata:
  name: longhorn
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  cloneStrategy: snapshot
---
apiVersion: cdi.kubevirt.io/v1beta1
kind: StorageProfile
metadata:
  name: longhorn-vm
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  claimPropertySets:
    - accessModes: [ReadWriteMany]
      volumeMode: Block
  cloneStrategy: snapshot
