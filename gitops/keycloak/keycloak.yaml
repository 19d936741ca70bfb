apiVersion: k8s.keycloak.org/v2beta1
kind: Keycloak
metadata:
  name: keycloak
  namespace: keycloak
spec:
  instances: 1
  db:
    vendor: postgres
    host: keycloak-db-rw
    database: keycloak
    usernameSecret: {name: keycloak-db, key: username}
    passwordSecret: {name: keycloak-db, key: password}
  bootstrapAdmin:
    user: {secret: keycloak-admin}
  # The Gateway ends TLS.
  http: {httpEnabled: true}
  ingress: {enabled: false}
  proxy: {headers: xforwarded}
  hostname:
    hostname: https://auth.${DOMAIN}
    # Lets pods use the Service, which needs no DNS record, Gateway or certificate.
    backchannelDynamic: true
  resources:
    requests: {cpu: 100m, memory: 768Mi}
    limits: {memory: 1536Mi}
