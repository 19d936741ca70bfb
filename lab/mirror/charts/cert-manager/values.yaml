installCRDs: false
crds: {enabled: false}
replicaCount: 1
webhook: {replicaCount: 1}
cainjector: {}
prometheus: {servicemonitor: {enabled: false}, podmonitor: {enabled: false}}
