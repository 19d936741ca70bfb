persistence: {createStorageClass: true, defaultClass: true, defaultClassReplicaCount: 3, reclaimPolicy: Delete}
global: {tolerations: []}
defaultSettings: {createDefaultDiskLabeledNodes: false, storageOverProvisioningPercentage: 100}
longhornManager: {}
longhornUI: {replicas: 2}
metrics: {serviceMonitor: {enabled: false}}
