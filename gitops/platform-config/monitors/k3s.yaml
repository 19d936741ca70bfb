apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: k3s
  namespace: kube-system
spec:
  groups:
    - name: k3s
      rules:
        # k3s is one process, so each kubelet serves this metric. An update renews no authority.
        - alert: K3sCertificatesExpiring
          expr: min by (node) (k3s_certificate_expiration_seconds{job="kubelet", usages!~".*CertSign.*"}) < 60 * 86400
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: The certificates of k3s on {{ $labels.node }} end within 60 days. Run pulumi up, which renews them.
