# The API server evaluates this once for each claim in the DataVolume's namespace, also in a dry run.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: datavolume-validate.cdi.kubevirt.io}
spec:
  paramKind: {apiVersion: v1, kind: PersistentVolumeClaim}
  matchConstraints:
    resourceRules:
      - {apiGroups: [cdi.kubevirt.io], apiVersions: ["*"], operations: [CREATE], resources: [datavolumes]}
  validations:
    - expression: >-
        params.metadata.name != object.metadata.name
        || object.metadata.?annotations[?'cdi.kubevirt.io/allowClaimAdoption'].orValue('') == 'true'
        || params.metadata.?annotations[?'cdi.kubevirt.io/storage.populatedFor'].orValue('') == object.metadata.name
        || params.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'DataVolume')
      messageExpression: "'Destination PVC ' + request.namespace + '/' + object.metadata.name + ' already exists'"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: datavolume-validate.cdi.kubevirt.io}
spec:
  policyName: datavolume-validate.cdi.kubevirt.io
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
