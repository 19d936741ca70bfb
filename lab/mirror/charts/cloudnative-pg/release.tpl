{{- $v := .Values }}{{ $name := include "fullname" . }}
{{ if $v.crds.create }}{{ .Files.Get "definitions.txt" }}{{ end }}
{{ include "workload" (dict "name" $name "image" "ghcr.io/cloudnative-pg/cloudnative-pg" "values" $v "replicas" $v.replicaCount) }}
{{ include "binding" (dict "account" $name "namespace" .Release.Namespace "role" "edit") }}
{{ include "monitor" (list $v.monitoring.podMonitorEnabled $name) }}
