apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: keycloak-db
  namespace: keycloak
spec:
  selector:
    matchLabels: {cnpg.io/cluster: keycloak-db}
  podMetricsEndpoints:
    - port: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: keycloak
  namespace: keycloak
spec:
  groups:
    - name: keycloak
      rules:
        - alert: KeycloakDown
          expr: kube_statefulset_status_replicas_ready{namespace="keycloak", statefulset="keycloak"} == 0
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: Keycloak is down, so nobody can log in.
        - alert: KeycloakDatabaseDown
          expr: absent(cnpg_collector_up{namespace="keycloak"} == 1)
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: No instance of Keycloak's database is answering.
