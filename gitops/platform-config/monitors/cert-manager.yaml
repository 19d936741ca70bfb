apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: cert-manager
  namespace: cert-manager
spec:
  groups:
    - name: cert-manager
      rules:
        - alert: CertificateNotReady
          expr: max by (name) (certmanager_certificate_ready_status{condition="False"}) == 1
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: Certificate {{ $labels.name }} is not issued. Describe it and its Challenges.
        - alert: CertificateExpiring
          expr: (certmanager_certificate_expiration_timestamp_seconds > 0) - time() < 14 * 86400
          for: 1h
          labels: {severity: critical}
          annotations:
            summary: Certificate {{ $labels.name }} expires within 14 days and has not renewed.
