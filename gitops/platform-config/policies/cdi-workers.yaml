# CDI makes importer pods in the VM's namespace, without our labels. Without this,
# pod-labels.yaml denies them and no VM gets a disk: keep the two in one tier.
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata:
  name: cdi-workers
spec:
  failurePolicy: Fail
  autogen:
    podControllers:
      controllers: []
  matchConstraints:
    namespaceSelector:
      matchLabels:
        ${LABEL_PREFIX}/app-namespace: "true"
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    # Who asks, never the pod's name or labels, which any author could copy.
    - name: created-by-cdi
      expression: request.userInfo.username == 'system:serviceaccount:cdi:cdi-sa'
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{metadata: Object.metadata{labels: {
            '${LABEL_PREFIX}/egress-class': object.metadata.?labels[?'${LABEL_PREFIX}/egress-class'].orValue('internet'),
            '${LABEL_PREFIX}/auth-mode': object.metadata.?labels[?'${LABEL_PREFIX}/auth-mode'].orValue('none')
          }}}
