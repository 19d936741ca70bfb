{{/* Once its object exists, and not before, each operator registers its other CRDs and starts a controller. */}}
{{ define "KubeVirt" }}
  {{ .Register "kubevirt" }}
  {{ .Make (render "controller" (dict "name" "virt-controller" "account" "kubevirt-controller" "namespace" .Operator.Namespace)) }}
  {{ .NeedReady "Deployment" .Operator.Namespace "virt-controller" }}
{{ end }}

{{ define "CDI" }}
  {{ .Register "cdi" }}
  {{ .Make (render "admission of DataVolumes" .) }}
  {{ .Make (render "controller" (dict "name" "cdi-controller" "account" "cdi-sa" "namespace" .Operator.Namespace)) }}
  {{ .NeedReady "Deployment" .Operator.Namespace "cdi-controller" }}
{{ end }}

{{ define "controller" }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .account }}, namespace: {{ .namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ .account }}, ownerReferences: []}
roleRef: {kind: ClusterRole, name: edit}
subjects: [{kind: ServiceAccount, name: {{ .account }}, namespace: {{ .namespace }}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .name }}, namespace: {{ .namespace }}}
spec:
  selector: {matchLabels: {app: {{ .name }}}}
  template:
    metadata: {labels: {app: {{ .name }}}}
    spec:
      serviceAccountName: {{ .account }}
      containers: [{name: {{ .name }}, image: quay.io/kubevirt/{{ .name }}}]
{{ end }}

{{/* A machine that runs has a launcher pod. No guest boots, and an evicted one restarts instead of migrating. */}}
{{ define "VirtualMachine" }}
  {{ range .Spec.dataVolumeTemplates }}
    {{ if not ($.Exists "DataVolume" $.Namespace .metadata.name) }}
      {{ $.Make (dict "apiVersion" "cdi.kubevirt.io/v1beta1" "kind" "DataVolume" "metadata" (pick .metadata "name") "spec" .spec | toJson) }}
    {{ end }}
  {{ end }}
  {{ $launcher := print "virt-launcher-" .Name }}
  {{ if and (not .Spec.running) (has (.Spec.runStrategy | default "Halted") (list "Halted" "Manual")) }}
    {{ .Remove $launcher }}
    {{ .Need false "the machine is stopped" }}
  {{ end }}
  {{ range .Spec.template.spec.volumes }}{{ with .dataVolume }}{{ $.NeedReady "DataVolume" $.Namespace .name }}{{ end }}{{ end }}
  {{ .Make (render "launcher" .) }}
  {{ .NeedReady "Pod" .Namespace $launcher }}
{{ end }}

{{ define "launcher" }}
apiVersion: v1
kind: Pod
metadata:
  name: virt-launcher-{{ .Name }}
  labels: {{ merge (dict "kubevirt.io" "virt-launcher") (dig "template" "metadata" "labels" dict .Spec) | toJson }}
spec:
  containers:
    - name: virt-launcher
      image: quay.io/kubevirt/virt-launcher
      resources: {requests: {memory: {{ dig "template" "spec" "domain" "memory" "guest" "0" .Spec | quote }}}}
  volumes:
    {{ range $volume := .Spec.template.spec.volumes }}
    {{ with or (dig "dataVolume" "name" "" .) (dig "persistentVolumeClaim" "claimName" "" .) }}
    - {name: {{ $volume.name }}, persistentVolumeClaim: {claimName: {{ . }}}}
    {{ else with dig "cloudInitNoCloud" "secretRef" "name" "" . }}
    - {name: {{ $volume.name }}, secret: {secretName: {{ . }}}}
    {{ end }}
    {{ end }}
{{ end }}

{{/* This is the part of CDI's webhook that refuses a DataVolume whose claim exists. */}}
{{ define "admission of DataVolumes" }}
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
{{ end }}
