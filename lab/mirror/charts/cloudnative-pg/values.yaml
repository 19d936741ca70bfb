crds: {create: true}
replicaCount: 1
monitoring: {podMonitorEnabled: false}
