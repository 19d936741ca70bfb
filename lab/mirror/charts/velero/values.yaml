credentials: {existingSecret: ""}
configuration: {backupStorageLocation: [{}], volumeSnapshotLocation: [{}]}
snapshotsEnabled: true
deployNodeAgent: false
nodeAgent: {}
schedules: {}
metrics: {serviceMonitor: {enabled: false, autodetect: true}}
