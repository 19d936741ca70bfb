apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kyverno
  namespace: kyverno
spec:
  groups:
    - name: kyverno
      rules:
        - alert: KyvernoDown
          expr: kube_deployment_status_replicas_available{namespace="kyverno", deployment="kyverno-admission-controller"} == 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: Kyverno is down, so no pod can start in an app namespace.
