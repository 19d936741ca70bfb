deploymentMode: Monolithic
loki: {storage: {type: s3, bucketNames: {}}}
singleBinary: {replicas: 1, persistence: {enabled: true, size: 10Gi, enableStatefulSetAutoDeletePVC: false, whenDeleted: Delete}}
read: {replicas: 3}
write: {replicas: 3}
backend: {replicas: 3}
lokiCanary: {enabled: true}
test: {enabled: true}
monitoring: {serviceMonitor: {enabled: false}}
