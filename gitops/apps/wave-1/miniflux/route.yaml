# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: miniflux
  namespace: miniflux
spec:
  parentRefs:
    - name: main
      namespace: gateway
      sectionName: https
  hostnames:
    - feeds.${DOMAIN}
  rules:
    - backendRefs:
        - name: miniflux
          port: 8080
