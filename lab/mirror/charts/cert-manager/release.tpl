{{- $v := .Values }}{{ $name := include "fullname" . }}
{{ if or $v.crds.enabled $v.installCRDs }}{{ .Files.Get "definitions.txt" }}{{ end }}
{{ include "workload" (dict "name" $name "image" "quay.io/jetstack/cert-manager-controller" "values" $v "replicas" $v.replicaCount) }}
{{ include "workload" (dict "name" (print $name "-webhook") "image" "quay.io/jetstack/cert-manager-webhook" "values" $v.webhook "replicas" $v.webhook.replicaCount) }}
{{ include "workload" (dict "name" (print $name "-cainjector") "image" "quay.io/jetstack/cert-manager-cainjector" "values" $v.cainjector) }}
{{ include "binding" (dict "account" $name "namespace" .Release.Namespace "role" "edit") }}
{{ include "monitor" (list (or $v.prometheus.servicemonitor.enabled $v.prometheus.podmonitor.enabled) $name) }}
