{{- $v := .Values }}{{ $name := include "fullname" . }}
{{ include "workload" (dict "name" $name "image" "registry.k8s.io/external-dns/external-dns" "values" $v "env" $v.env) }}
{{ include "monitor" (list $v.serviceMonitor.enabled $name) }}
