apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: vms
  namespace: kubevirt
spec:
  groups:
    - name: vms
      rules:
        - alert: VMInErrorState
          expr: kubevirt_vm_info{status_group="error"} == 1
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: VM {{ $labels.name }} is in state {{ $labels.status }}.
        - alert: VMCannotMigrate
          expr: kubevirt_vmi_non_evictable == 1
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: VM {{ $labels.name }} cannot live-migrate. Its disk must be ReadWriteMany on longhorn-vm.
        - alert: VMDiskImportFailing
          expr: cluster:kubevirt_cdi_import_pods_high_restart:count > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: A disk import keeps restarting. Describe the DataVolumes that have not succeeded.
