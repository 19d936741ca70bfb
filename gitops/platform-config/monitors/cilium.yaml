apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: cilium
  namespace: kube-system
spec:
  selector:
    matchLabels: {k8s-app: cilium}
  podMetricsEndpoints:
    - port: prometheus
    - port: hubble-metrics
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: cilium
  namespace: kube-system
spec:
  groups:
    - name: cilium
      rules:
        - alert: CiliumControllersFailing
          expr: cilium_controllers_failing > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Cilium agent {{ $labels.pod }} has failing controllers. Run cilium-dbg status in it.
        - alert: CiliumMapNearlyFull
          expr: cilium_bpf_map_pressure > 0.9
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: BPF map {{ $labels.map_name }} on {{ $labels.pod }} is over 90% full.
