apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: egress-class
spec:
  validationActions: [Deny]
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        ${LABEL_PREFIX}/app-namespace: "true"
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  matchConditions:
    # A pod that predates the policy must still be able to shed its finalizers.
    - name: not-being-deleted
      expression: "!has(object.metadata.deletionTimestamp)"
  validations:
    - expression: >-
        object.metadata.?labels[?'${LABEL_PREFIX}/egress-class'].orValue('') in ['internet', 'vpn']
      message: label the pod ${LABEL_PREFIX}/egress-class with internet or vpn
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: auth-mode
spec:
  validationActions: [Deny]
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        ${LABEL_PREFIX}/app-namespace: "true"
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods]
  matchConditions:
    # A pod that predates the policy must still be able to shed its finalizers.
    - name: not-being-deleted
      expression: "!has(object.metadata.deletionTimestamp)"
  validations:
    - expression: >-
        object.metadata.?labels[?'${LABEL_PREFIX}/auth-mode'].orValue('') in ['oidc', 'forward-auth', 'native', 'none']
      message: label the pod ${LABEL_PREFIX}/auth-mode with oidc, forward-auth, native or none
