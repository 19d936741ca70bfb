# A Secret made by hand is in no repository and no backup, so a rebuild loses it.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: secret-provenance
spec:
  validationActions: [Deny]
  failurePolicy: Fail
  evaluation:
    # A scan has no requester to judge.
    background: {enabled: false}
  matchConstraints:
    namespaceSelector:
      matchLabels:
        ${LABEL_PREFIX}/app-namespace: "true"
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [secrets]
  matchConditions:
    - name: sets-the-content
      expression: request.operation == 'CREATE' || object.?data.orValue({}) != oldObject.?data.orValue({})
  variables:
    - name: fromFlux
      expression: >-
        request.userInfo.username in [
          'system:serviceaccount:flux-system:kustomize-controller',
          'system:serviceaccount:flux-system:helm-controller'
        ]
    - name: marked
      expression: >-
        size(object.metadata.?ownerReferences.orValue([])) > 0 ||
        ['${LABEL_PREFIX}/controller-made', 'controller.cert-manager.io/fao'].exists(
          l, object.metadata.?labels[?l].orValue('') == 'true')
  validations:
    # A mark counts only from a ServiceAccount: a person could type it too.
    - expression: variables.fromFlux || (variables.marked && request.userInfo.username.startsWith('system:serviceaccount:'))
      message: >-
        Secrets in app namespaces come from git (see `coldstart secrets`), or from a controller
        that gives them an owner or the label ${LABEL_PREFIX}/controller-made=true
