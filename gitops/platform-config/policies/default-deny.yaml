apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata:
  name: generate-default-deny
spec:
  evaluation:
    # App namespaces can be older than this policy.
    generateExisting: {enabled: true}
    synchronize: {enabled: true}
    orphanDownstreamOnPolicyDelete: {enabled: true}
  matchConstraints:
    namespaceSelector:
      matchLabels:
        ${LABEL_PREFIX}/app-namespace: "true"
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [namespaces]
  variables:
    - name: policy
      expression: >-
        {
          "apiVersion": dyn("networking.k8s.io/v1"),
          "kind": dyn("NetworkPolicy"),
          "metadata": dyn({"name": "default-deny"}),
          "spec": dyn({"podSelector": dyn({}), "policyTypes": dyn(["Ingress", "Egress"])})
        }
  generate:
    - expression: generator.Apply(object.metadata.name, [variables.policy])
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: default-deny-shape
spec:
  validationActions: [Deny]
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        ${LABEL_PREFIX}/app-namespace: "true"
    resourceRules:
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [networkpolicies]
  matchConditions:
    - name: is-the-baseline
      expression: object.metadata.name == 'default-deny'
  validations:
    - expression: >-
        size(object.spec.?podSelector.?matchLabels.orValue({})) == 0 &&
        size(object.spec.?podSelector.?matchExpressions.orValue([])) == 0
      message: default-deny must select every pod; leave its podSelector empty
    - expression: "['Ingress', 'Egress'].all(t, t in object.spec.?policyTypes.orValue([]))"
      message: default-deny must list both Ingress and Egress under policyTypes
    - expression: size(object.spec.?ingress.orValue([])) == 0 && size(object.spec.?egress.orValue([])) == 0
      message: default-deny must allow nothing; put rules in a policy of another name
