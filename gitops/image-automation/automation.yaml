# Pushes to the branch that the stack follows.
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImageUpdateAutomation
metadata:
  name: apps
  namespace: flux-system
spec:
  interval: 30m
  sourceRef: {kind: GitRepository, name: flux-system}
  git:
    commit:
      author:
        name: ${CLUSTER_NAME}
        email: flux@${DOMAIN}
      messageTemplate: |
        Update app images

        {{ range .Changed.Changes }}{{ .OldValue }} -> {{ .NewValue }}
        {{ end }}
  update:
    strategy: Setters
    path: ${APPS_PATH_QUOTED}
