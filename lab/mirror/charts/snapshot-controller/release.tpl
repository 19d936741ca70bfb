{{- $v := .Values }}
{{ if $v.installCRDs }}{{ .Files.Get "definitions.txt" }}{{ end }}
{{ include "workload" (dict "name" (include "fullname" .) "image" "registry.k8s.io/sig-storage/snapshot-controller" "values" $v.controller "replicas" $v.controller.replicaCount) }}
{{ include "monitor" (list $v.controller.serviceMonitor.create (include "fullname" .)) }}
