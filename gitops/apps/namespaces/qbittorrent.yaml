# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: qbittorrent
  labels:
    ${LABEL_PREFIX}/app-namespace: "true"
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
