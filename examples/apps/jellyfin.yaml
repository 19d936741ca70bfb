# A media server that reads its library from an NFS share, and transcodes on the GPU of a node with `pci: [igpu]`.
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: jellyfin
image: docker.io/jellyfin/jellyfin:10.10.7
ports: [{port: 8096}]
resources: {cpu: 200m, memory: 1Gi}
devices: [igpu]
storage:
  - {name: config, path: /config, size: 5Gi}
  - {path: /media, nfs: "nas.lan:/export/media", readOnly: true}
exposure: lan
auth: {mode: native}
