crds: {create: true}
alloy: {mounts: {varlog: false}}
controller: {}
serviceMonitor: {enabled: false}
