serviceMonitor: {enabled: false}
