apiVersion: cdi.kubevirt.io/v1beta1
kind: DataVolume
metadata:
  name: unifi
  namespace: unifi
  annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}
spec:
  source:
    http: {url: "https://cloud-images.ubuntu.com/releases/noble/release/ubuntu-24.04-server-cloudimg-amd64.img"}
  storage:
    storageClassName: longhorn-vm
    resources: {requests: {storage: 40Gi}}
---
apiVersion: kubevirt.io/v1
kind: VirtualMachine
metadata: {name: unifi, namespace: unifi}
spec:
  runStrategy: Always
  template:
    metadata:
      labels:
        ${LABEL_PREFIX}/egress-class: internet
        ${LABEL_PREFIX}/auth-mode: native
    spec:
      domain:
        memory: {guest: 4Gi}
        devices:
          disks: [{name: root, disk: {bus: virtio}}]
      volumes: [{name: root, dataVolume: {name: unifi}}]
