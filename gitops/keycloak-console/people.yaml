# It runs with an empty list too, so that the last person to be taken off is disabled.
apiVersion: batch/v1
kind: Job
metadata:
  name: people
  namespace: keycloak
  annotations:
    kustomize.toolkit.fluxcd.io/force: enabled
spec:
  backoffLimit: 6
  # Flux makes the Job again when the list changes, and once it has expired.
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A failed pod stays, and so does its log.
      restartPolicy: Never
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: kcadm
          image: quay.io/keycloak/keycloak:${KEYCLOAK_VERSION}
          command: [/bin/bash, /script/people.sh]
          env:
            - name: REALM_URL
              value: ${OIDC_INTERNAL_URL}
            - name: PEOPLE
              value: ${KEYCLOAK_PEOPLE_QUOTED}
            - name: PASSWORDS
              value: /passwords
            - name: ADMIN_USER
              valueFrom:
                secretKeyRef: {name: keycloak-admin, key: username}
            - name: KC_CLI_PASSWORD
              valueFrom:
                secretKeyRef: {name: keycloak-admin, key: password}
          volumeMounts:
            - {name: script, mountPath: /script}
            - {name: passwords, mountPath: /passwords}
          resources:
            requests: {cpu: 50m, memory: 192Mi}
          securityContext:
            allowPrivilegeEscalation: false
      volumes:
        - name: script
          configMap: {name: people}
        - name: passwords
          secret: {secretName: people, optional: true}
