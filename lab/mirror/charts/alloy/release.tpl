{{- $v := .Values }}{{ $name := include "fullname" . }}
{{ if $v.crds.create }}{{ .Files.Get "definitions.txt" }}{{ end }}
{{ include "workload" (dict "kind" "DaemonSet" "name" $name "image" "docker.io/grafana/alloy" "values" (merge dict $v.controller (pick $v.alloy "resources"))
  "env" $v.alloy.extraEnv "envFrom" $v.alloy.envFrom "hostPath" (ternary "/var/log" "" $v.alloy.mounts.varlog)) }}
{{ include "monitor" (list $v.serviceMonitor.enabled $name) }}
