crds: {install: true}
config:
  excludeGroups: ["system:nodes"]
  excludeUsernames: []
  webhooks:
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]
features:
  policyExceptions: {enabled: false, namespace: ""}
  forceFailurePolicyIgnore: {enabled: false}
admissionController: {replicas: 1, container: {}, serviceMonitor: {enabled: false}}
backgroundController: {enabled: true, rbac: {clusterRole: {extraResources: []}}, serviceMonitor: {enabled: false}}
reportsController: {enabled: true, rbac: {clusterRole: {extraResources: []}}, serviceMonitor: {enabled: false}}
