# A job that copies one share into another every night, in prod only.
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: nightly
stacks: [prod]
image: docker.io/rclone/rclone:1.71.0
schedule: "0 3 * * *"
args: [copy, /from, /to]
storage:
  - {path: /from, nfs: "nas.lan:/export/documents", readOnly: true}
  - {path: /to, nfs: "spare.lan:/export/documents"}
