apiVersion: v1
kind: Namespace
metadata:
  name: unifi
  labels:
    ${LABEL_PREFIX}/app-namespace: "true"
    coldstart/needs-vms: "true"
  annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}
