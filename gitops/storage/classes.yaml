# Parameters cannot be edited, so `force` lets Flux recreate a class when the
# replica count changes. `pulumi up` raises the count of existing volumes.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: longhorn
  annotations:
    kustomize.toolkit.fluxcd.io/force: enabled
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: driver.longhorn.io
reclaimPolicy: Retain
allowVolumeExpansion: true
parameters:
  numberOfReplicas: ${STORAGE_REPLICAS_QUOTED}
  diskSelector: fast
  fsType: ext4
  dataEngine: v1
  staleReplicaTimeout: "30"
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: longhorn-bulk
  annotations:
    kustomize.toolkit.fluxcd.io/force: enabled
provisioner: driver.longhorn.io
reclaimPolicy: Retain
allowVolumeExpansion: true
parameters:
  numberOfReplicas: ${STORAGE_BULK_REPLICAS_QUOTED}
  diskSelector: bulk
  fsType: ext4
  dataEngine: v1
  staleReplicaTimeout: "30"
---
# Claim it as ReadWriteMany and Block, or the VM cannot live-migrate.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: longhorn-vm
  annotations:
    kustomize.toolkit.fluxcd.io/force: enabled
    storageclass.kubevirt.io/is-default-virt-class: "true"
provisioner: driver.longhorn.io
reclaimPolicy: Retain
allowVolumeExpansion: true
parameters:
  numberOfReplicas: ${STORAGE_REPLICAS_QUOTED}
  diskSelector: fast
  migratable: "true"
  dataEngine: v1
  staleReplicaTimeout: "30"
---
# Only for CDI's working space and for the clones that Velero reads. On a class that
# retains, every import would leave a volume the size of its disk behind.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: longhorn-scratch
  annotations:
    kustomize.toolkit.fluxcd.io/force: enabled
provisioner: driver.longhorn.io
reclaimPolicy: Delete
allowVolumeExpansion: true
parameters:
  numberOfReplicas: "1"
  diskSelector: bulk
  fsType: ext4
  dataEngine: v1
  staleReplicaTimeout: "30"
---
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: longhorn
  labels:
    velero.io/csi-volumesnapshot-class: "true"
  annotations:
    snapshot.storage.kubernetes.io/is-default-class: "true"
driver: driver.longhorn.io
deletionPolicy: Delete
parameters:
  # Without a type, Longhorn attempts a remote backup instead.
  type: snap
