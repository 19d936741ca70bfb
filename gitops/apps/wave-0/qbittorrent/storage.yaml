# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: config
  namespace: qbittorrent
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: longhorn
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: downloads
  namespace: qbittorrent
  labels:
    velero.io/exclude-from-backup: "true"
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: longhorn-bulk
  resources:
    requests: {storage: 20Gi}
