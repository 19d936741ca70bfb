replicaCount: 1
config: {existingSecret: ""}
service: {portNumber: 80}
metrics: {serviceMonitor: {enabled: false}}
