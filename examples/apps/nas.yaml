# The NAS's own web page at https://nas.<domain>, for one group.
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: nas
external: https://nas.lan:5001
auth: {mode: forward-auth, groups: [Home Admins]}
