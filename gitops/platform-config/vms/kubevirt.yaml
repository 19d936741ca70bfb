# Deleting this deletes KubeVirt's CRDs, and every VM with them.
apiVersion: kubevirt.io/v1
kind: KubeVirt
metadata:
  name: kubevirt
  namespace: kubevirt
  annotations:
    kustomize.toolkit.fluxcd.io/prune: disabled
spec:
  uninstallStrategy: BlockUninstallIfWorkloadsExist
  monitorNamespace: monitoring
  monitorAccount: kube-prometheus-stack-prometheus
  workloadUpdateStrategy:
    workloadUpdateMethods: [LiveMigrate]
  configuration:
    evictionStrategy: LiveMigrateIfPossible
    developerConfiguration:
      useEmulation: ${VM_EMULATION}
