# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: qbittorrent
  namespace: qbittorrent
spec:
  parentRefs:
    - name: main
      namespace: gateway
      sectionName: https
  hostnames:
    - qbittorrent.${DOMAIN}
  rules:
    - backendRefs:
        - name: qbittorrent-login
          port: 4180
