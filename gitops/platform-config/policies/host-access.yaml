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
    # Grants are labels of the namespace, which the catalog renders and no pod's author can set.
    - name: grants
      expression: namespaceObject.metadata.labels
    # When a grant ends, controllers must still be able to edit the metadata of the pods that are left.
    - name: unchanged
      expression: request.operation == 'UPDATE' && object.spec == oldObject.spec
  validations:
    - expression: "!object.spec.?hostNetwork.orValue(false) || 'coldstart/host-network' in variables.grants || variables.unchanged"
      message: "pods in app namespaces may not set hostNetwork, unless their app's definition has hostNetwork: true"
    - expression: "!object.spec.?hostPID.orValue(false) && !object.spec.?hostIPC.orValue(false)"
      message: pods in app namespaces may not set hostPID or hostIPC
    - expression: variables.containers.all(c, !c.?securityContext.?privileged.orValue(false))
      message: containers in app namespaces may not be privileged
    - expression: object.spec.?volumes.orValue([]).all(v, !has(v.hostPath))
      message: pods in app namespaces may not mount a hostPath; claim a volume instead
    # On the host network, every port is a host port.
    - expression: >-
        object.spec.?hostNetwork.orValue(false) ||
        variables.containers.all(c, c.?ports.orValue([]).all(p, p.?hostPort.orValue(0) == 0))
      message: containers in app namespaces may not take a hostPort; use a LoadBalancer Service
    # On a node without the label, the same name could lead to another device.
    - expression: >-
        variables.unchanged || variables.containers.all(c, c.?resources.?limits.orValue({}).all(r,
          !r.startsWith('devices.coldstart/') || r in variables.grants && r in object.spec.?nodeSelector.orValue({})))
      message: a container may use a device only if its app's definition lists it under devices, and with that device's nodeSelector
