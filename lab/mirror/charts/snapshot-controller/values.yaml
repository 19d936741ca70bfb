installCRDs: true
controller: {replicaCount: 1, serviceMonitor: {create: false}}
