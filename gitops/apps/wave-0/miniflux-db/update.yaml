# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImageRepository
metadata:
  name: app-miniflux-db
  namespace: flux-system
spec:
  image: docker.io/library/postgres
  interval: 6h
---
apiVersion: image.toolkit.fluxcd.io/v1
kind: ImagePolicy
metadata:
  name: app-miniflux-db
  namespace: flux-system
spec:
  imageRepositoryRef:
    name: app-miniflux-db
  filterTags:
    pattern: ^(?P<version>\d+\.\d+)-alpine$$
    extract: $$version.0
  policy:
    semver:
      range: '>=17.6.0 <18.0.0'
