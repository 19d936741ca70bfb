# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImageRepository
metadata:
  name: app-whoami
  namespace: flux-system
spec:
  image: docker.io/traefik/whoami
  interval: 6h
---
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImagePolicy
metadata:
  name: app-whoami
  namespace: flux-system
spec:
  imageRepositoryRef:
    name: app-whoami
  filterTags:
    pattern: ^v(?P<version>\d+\.\d+\.\d+)$$
    extract: $$version
  policy:
    semver:
      range: '>=1.11.0 <2.0.0'
