# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: cdi.kubevirt.io/v1beta1
kind: DataVolume
metadata:
  name: unifi
  namespace: unifi
  annotations:
    cdi.kubevirt.io/allowClaimAdoption: "true"
    kustomize.toolkit.fluxcd.io/prune: disabled
    kustomize.toolkit.fluxcd.io/ssa: IfNotPresent
spec:
  source:
    http:
      url: https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img
  storage:
    storageClassName: longhorn-vm
    resources:
      requests: {storage: 40Gi}
