apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: host-access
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
        resources: [pods, pods/ephemeralcontainers]
  matchConditions:
    # A pod that predates the policy must still be able to shed its finalizers.
    - name: not-being-deleted
      expression: "!has(object.metadata.deletionTimestamp)"
  variables:
    - name: containers
      expression: >-
        object.spec.containers + object.spec.?initContainers.orValue([]) +
        object.spec.?ephemeralContainers.orValue([])
  validations:
    - expression: >-
        !object.spec.?hostNetwork.orValue(false) && !object.spec.?hostPID.orValue(false) &&
        !object.spec.?hostIPC.orValue(false)
      message: pods in app namespaces may not set hostNetwork, hostPID or hostIPC
    - expression: variables.containers.all(c, !c.?securityContext.?privileged.orValue(false))
      message: containers in app namespaces may not be privileged
    - expression: object.spec.?volumes.orValue([]).all(v, !has(v.hostPath))
      message: pods in app namespaces may not mount a hostPath; claim a volume instead
    - expression: variables.containers.all(c, c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0))
      message: containers in app namespaces may not take a hostPort; use a LoadBalancer Service
