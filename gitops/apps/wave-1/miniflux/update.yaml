# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImageRepository
metadata:
  name: app-miniflux
  namespace: flux-system
spec:
  image: docker.io/miniflux/miniflux
  interval: 6h
---
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImagePolicy
metadata:
  name: app-miniflux
  namespace: flux-system
spec:
  imageRepositoryRef:
    name: app-miniflux
  filterTags:
    pattern: ^(?P<version>\d+\.\d+\.\d+)$$
    extract: $$version
  policy:
    semver:
      range: '>=2.2.16 <2.3.0'
