credentials: {existingSecret: ""}
configuration: {backupStorageLocation: [{}], volumeSnapshotLocation: [{}]}
snapshotsEnabled: true
deployNodeAgent: false
nodeAgent: {extraArgs: []}
configMaps: {}
schedules: {}
metrics: {serviceMonitor: {enabled: false, autodetect: true}}
