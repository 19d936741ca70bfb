apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: longhorn
  namespace: longhorn-system
spec:
  groups:
    - name: longhorn
      rules:
        - alert: LonghornVolumeDegraded
          expr: longhorn_volume_robustness{state="degraded"} == 1
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Claim {{ $labels.pvc_namespace }}/{{ $labels.pvc }} is short of replicas.
        - alert: LonghornVolumeFaulted
          expr: longhorn_volume_robustness{state="faulted"} == 1
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: Claim {{ $labels.pvc_namespace }}/{{ $labels.pvc }} has no healthy replica.
        - alert: LonghornDiskNearlyFull
          expr: longhorn_disk_usage_bytes / longhorn_disk_capacity_bytes > 0.8
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Disk {{ $labels.disk }} on {{ $labels.node }} is over 80% full. Grow it in the stack file.
        - alert: LonghornNodeDown
          expr: longhorn_node_status{condition="ready"} == 0
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: Longhorn cannot use node {{ $labels.node }}.
