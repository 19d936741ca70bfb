# The console logs in through the master realm, which the public Gateway does not serve.
# Only that realm's own frontendUrl moves the login to the console's name, and an import cannot set it.
apiVersion: batch/v1
kind: Job
metadata:
  name: console-url
  namespace: keycloak
  annotations:
    kustomize.toolkit.fluxcd.io/force: enabled
spec:
  backoffLimit: 3
  # Flux makes the Job again once it has expired, which also mends a restored database.
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      restartPolicy: OnFailure
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kcadm
          image: quay.io/keycloak/keycloak:${KEYCLOAK_VERSION}
          command:
            - /bin/bash
            - -euc
            - |
              kcadm() { /opt/keycloak/bin/kcadm.sh "$$@" --config /tmp/kcadm.config; }
              kcadm config credentials --server "$${REALM_URL%/realms/*}" --realm master --user "$$ADMIN_USER"
              kcadm update realms/master -s "attributes.frontendUrl=$$CONSOLE_URL"
          env:
            - name: REALM_URL
              value: ${OIDC_INTERNAL_URL}
            - name: CONSOLE_URL
              value: https://keycloak.${DOMAIN}
            - name: ADMIN_USER
              valueFrom:
                secretKeyRef: {name: keycloak-admin, key: username}
            - name: KC_CLI_PASSWORD
              valueFrom:
                secretKeyRef: {name: keycloak-admin, key: password}
          resources:
            requests: {cpu: 50m, memory: 192Mi}
          securityContext:
            allowPrivilegeEscalation: false
