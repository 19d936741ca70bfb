# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: whoami
  namespace: whoami
spec:
  parentRefs:
    - name: main
      namespace: gateway
      sectionName: https
    - name: public
      namespace: gateway
      sectionName: https
  hostnames:
    - whoami.${DOMAIN}
  rules:
    - backendRefs:
        - name: whoami-login
          port: 4180
