{{- $v := .Values }}{{ $ns := .Release.Namespace }}
{{ if $v.crds.install }}{{ .Files.Get "definitions.txt" }}{{ end }}
{{- $selector := deepCopy $v.config.webhooks.namespaceSelector }}
{{- $_ := set $selector "matchExpressions" (append ($selector.matchExpressions | default list) (dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list $ns))) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kyverno}
data:
  webhooks: {{ merge (dict "namespaceSelector" $selector) (omit $v.config.webhooks "namespaceSelector") | toJson | toJson }}
  excludeGroups: {{ join "," $v.config.excludeGroups | quote }}
  excludeUsernames: {{ join "," $v.config.excludeUsernames | quote }}
  resourceFilters: >-
    [*/*,{{ $ns }},*] [*/*,kube-system,*] [*/*,kube-public,*] [*/*,kube-node-lease,*]
    [Event,*,*] [Node,*,*] [Binding,*,*] [Pod/binding,*,*] [ReplicaSet,*,*] [EphemeralReport,*,*]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kyverno-metrics}

{{- $env := list }}
{{- range $name, $value := dict "KYVERNO_NAMESPACE" $ns "KYVERNO_POD_NAME" "kyverno" "KYVERNO_SVC" "kyverno-svc" "INIT_CONFIG" "kyverno" "METRICS_CONFIG" "kyverno-metrics"
  "KYVERNO_SERVICEACCOUNT_NAME" "kyverno-admission-controller" "KYVERNO_DEPLOYMENT" "kyverno-admission-controller" "KYVERNO_ROLE_NAME" "cluster-admin" }}
{{- $env = append $env (dict "name" $name "value" $value) }}
{{- end }}
{{- /* Reporting is off because nothing here runs the reports controller that would collect it. */}}
{{- $args := list "--omitEvents=PolicyApplied,PolicySkipped" "--enableReporting=" "--v=1"
  (print "--enablePolicyException=" $v.features.policyExceptions.enabled) (print "--exceptionNamespace=" $v.features.policyExceptions.namespace) }}
{{ include "workload" (dict "name" "kyverno-admission-controller" "container" "kyverno" "image" "reg.kyverno.io/kyverno/kyverno" "service" "kyverno-svc" "port" 443
  "values" (merge dict $v.admissionController.container $v.admissionController) "replicas" $v.admissionController.replicas "env" $env
  "args" (concat $args (list "--admissionReports=false" "--tlsKeyAlgorithm=ECDSA"
    (print "--caSecretName=kyverno-svc." $ns ".svc.kyverno-tls-ca") (print "--tlsSecretName=kyverno-svc." $ns ".svc.kyverno-tls-pair")
    (print "--backgroundServiceAccountName=system:serviceaccount:" $ns ":kyverno-background-controller")
    (print "--reportsServiceAccountName=system:serviceaccount:" $ns ":kyverno-reports-controller")
    (print "--forceFailurePolicyIgnore=" $v.features.forceFailurePolicyIgnore.enabled)))) }}
{{ include "binding" (dict "account" "kyverno-admission-controller" "namespace" $ns "role" "cluster-admin") }}

{{- /* What a generate policy may create is the real chart's list, so a policy that needs extraResources fails without them. */}}
{{- $all := list "*" }}
{{- $own := list
  (dict "apiGroups" (list "kyverno.io" "policies.kyverno.io" "reports.kyverno.io" "coordination.k8s.io") "resources" $all "verbs" $all)
  (dict "apiGroups" (list "apiextensions.k8s.io") "resources" $all "verbs" (list "get"))
  (dict "apiGroups" (list "" "events.k8s.io") "resources" (list "events") "verbs" $all) }}
{{- $generated := dict "apiGroups" (list "" "networking.k8s.io" "rbac.authorization.k8s.io") "verbs" (list "create" "update" "patch" "delete")
  "resources" (list "configmaps" "resourcequotas" "limitranges" "ingresses" "ingressclasses" "networkpolicies" "roles" "rolebindings") }}
{{- range $part, $rules := dict "background" (append $own $generated) "reports" $own }}
{{- $values := index $v (print $part "Controller") }}{{ $name := print "kyverno-" $part "-controller" }}
{{- if $values.enabled }}
{{- range $values.rbac.clusterRole.extraResources }}
{{- $rules = append $rules (merge dict . (dict "verbs" (list "get" "list" "watch"))) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}}
rules: {{ toJson $rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}}
rules: [{apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $ns }}}]
{{ include "binding" (dict "account" $name "namespace" $ns "role" $name) }}
{{ include "binding" (dict "account" $name "namespace" $ns "role" "view") }}
{{ include "workload" (dict "name" $name "image" (print "reg.kyverno.io/kyverno/" $part "-controller") "values" $values "env" $env "args" $args) }}
{{ include "monitor" (list $values.serviceMonitor.enabled $name) }}
{{- end }}
{{- end }}
{{ include "monitor" (list $v.admissionController.serviceMonitor.enabled "kyverno-admission-controller") }}
