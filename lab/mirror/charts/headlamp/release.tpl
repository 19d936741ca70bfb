{{- $v := .Values }}{{ $name := include "fullname" . }}{{ $oidc := $v.config.oidc.externalSecret }}
{{ include "workload" (dict "name" $name "image" "ghcr.io/headlamp-k8s/headlamp" "values" $v "replicas" $v.replicaCount "env" $v.env "port" $v.service.port
  "secrets" (ternary (list $oidc.name) nil $oidc.enabled)) }}
{{- if $v.clusterRoleBinding.create }}
{{ include "binding" (dict "account" $name "namespace" .Release.Namespace "role" $v.clusterRoleBinding.clusterRoleName) }}
{{- end }}
{{ include "route" (list $v.httpRoute $name) }}
