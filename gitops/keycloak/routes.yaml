apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: keycloak
  namespace: keycloak
spec:
  parentRefs:
    - {name: main, namespace: gateway, sectionName: https}
  hostnames:
    - auth.${DOMAIN}
    - keycloak.${DOMAIN}
  rules:
    - backendRefs:
        - {name: keycloak-service, port: 8080}
---
# The internet gets the login pages, and neither the console nor the master realm.
# This does nothing in a stack with no public Gateway.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: keycloak-public
  namespace: keycloak
spec:
  parentRefs:
    - {name: public, namespace: gateway, sectionName: https}
  hostnames:
    - auth.${DOMAIN}
  rules:
    - matches:
        - path: {type: PathPrefix, value: /realms/home}
        - path: {type: PathPrefix, value: /resources}
      backendRefs:
        - {name: keycloak-service, port: 8080}
