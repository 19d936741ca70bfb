# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  namespace: miniflux-db
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: longhorn
  resources:
    requests: {storage: 5Gi}
