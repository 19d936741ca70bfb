# Written by `coldstart apps`. Edit the app's definition, not this file.
apiVersion: batch/v1
kind: Job
metadata:
  name: app-whoami
  namespace: keycloak
  labels:
    coldstart/needs-login: "true"
  annotations:
    kustomize.toolkit.fluxcd.io/force: enabled
spec:
  backoffLimit: 10
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      restartPolicy: OnFailure
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: kcadm
          image: quay.io/keycloak/keycloak:${KEYCLOAK_VERSION}
          command:
            - /bin/bash
            - -c
            - |
              #!/bin/bash
              # Creates or updates one Keycloak client. A realm import only creates, so it
              # cannot bring a client that is added later.
              set -euo pipefail

              : "$${REALM_URL:?}" "$${ADMIN_USER:?}" "$${KC_CLI_PASSWORD:?}" "$${CLIENT_ID:?}" "$${CLIENT_JSON:?}" "$${CLIENT_SECRET:?}"
              PATH=/opt/keycloak/bin:$$PATH
              realm=$${REALM_URL##*/}
              session=$$(mktemp -d)/kcadm.config
              kcadm() { kcadm.sh "$$@" --config "$$session"; }

              # The secret goes in on stdin, to stay out of the process list.
              client() {
                local secret=$${CLIENT_SECRET//\\/\\\\}
                printf '{"secret":"%s",%s' "$${secret//\"/\\\"}" "$${CLIENT_JSON#\{}"
              }

              kcadm config credentials --server "$${REALM_URL%/realms/*}" --realm master --user "$$ADMIN_USER"
              id=$$(kcadm get clients -r "$$realm" -q "clientId=$$CLIENT_ID" --fields id --format csv --noquotes)
              if [[ -n $$id ]]; then
                client | kcadm update "clients/$$id" -r "$$realm" -f -
              else
                client | kcadm create clients -r "$$realm" -f -
              fi
          env:
            - name: REALM_URL
              value: ${OIDC_INTERNAL_URL}
            - name: ADMIN_USER
              valueFrom:
                secretKeyRef: {name: keycloak-admin, key: username}
            - name: KC_CLI_PASSWORD
              valueFrom:
                secretKeyRef: {name: keycloak-admin, key: password}
            - name: CLIENT_ID
              value: app-whoami
            - name: CLIENT_JSON
              value: '{"clientId":"app-whoami","name":"whoami","enabled":true,"publicClient":false,"standardFlowEnabled":true,"directAccessGrantsEnabled":false,"baseUrl":"https://whoami.${DOMAIN}","redirectUris":["https://whoami.${DOMAIN}/oauth2/callback"],"protocolMappers":[{"name":"groups","protocol":"openid-connect","protocolMapper":"oidc-group-membership-mapper","config":{"claim.name":"groups","full.path":"false","id.token.claim":"true","userinfo.token.claim":"true"}}]}'
            - name: CLIENT_SECRET
              valueFrom:
                secretKeyRef: {name: app-whoami, key: client-secret}
          resources:
            requests: {cpu: 50m, memory: 192Mi}
          securityContext:
            allowPrivilegeEscalation: false
