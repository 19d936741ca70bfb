crds: {enabled: true}
prometheusOperator: {}
prometheus: {enabled: true, prometheusSpec: {replicas: 1}}
alertmanager: {enabled: true, alertmanagerSpec: {replicas: 1}}
nodeExporter: {enabled: true}
prometheus-node-exporter: {tolerations: [{effect: NoSchedule, operator: Exists}]}
grafana:
  enabled: true
  admin: {existingSecret: "", userKey: admin-user, passwordKey: admin-password}
  persistence: {enabled: false, existingClaim: "", size: 10Gi}
  envValueFrom: {}
