persistence: {createStorageClass: true, defaultClass: true, defaultClassReplicaCount: 3, reclaimPolicy: Delete}
defaultSettings: {createDefaultDiskLabeledNodes: false}
longhornManager: {}
longhornUI: {replicas: 2}
metrics: {serviceMonitor: {enabled: false}}
