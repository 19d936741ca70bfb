{{- $v := .Values }}{{ $name := include "fullname" . }}{{ $disk := $v.singleBinary.persistence }}
{{- if not (has $v.deploymentMode (list "Monolithic" "SingleBinary")) }}{{ fail "the lab's Loki chart has only the Monolithic mode" }}{{ end }}
{{- if or $v.read.replicas $v.write.replicas $v.backend.replicas }}{{ fail "You have more than zero replicas configured for both the single binary and simple scalable targets" }}{{ end }}
{{- if not (or $v.loki.schemaConfig $v.loki.useTestSchema) }}{{ fail "You must provide a schema_config for Loki" }}{{ end }}
{{- if and (ne $v.loki.storage.type "filesystem") (not $v.loki.storage.bucketNames.chunks) }}{{ fail "Please define loki.storage.bucketNames.chunks" }}{{ end }}
{{- if and $v.test.enabled (not $v.lokiCanary.enabled) }}{{ fail "Helm test requires the Loki Canary to be enabled" }}{{ end }}
{{- $spec := dict }}
{{- if $disk.enabled }}
{{- $claim := dict "accessModes" (list "ReadWriteOnce") "storageClassName" $disk.storageClass "resources" (dict "requests" (dict "storage" $disk.size)) }}
{{- $spec = dict "volumeClaimTemplates" (list (dict "metadata" (dict "name" "storage") "spec" $claim))
  "persistentVolumeClaimRetentionPolicy" (dict "whenDeleted" (ternary $disk.whenDeleted "Retain" $disk.enableStatefulSetAutoDeletePVC)) }}
{{- end }}
{{ include "workload" (dict "kind" "StatefulSet" "name" $name "image" "docker.io/grafana/loki" "values" $v.singleBinary "replicas" $v.singleBinary.replicas "spec" $spec "port" 3100) }}
{{ include "monitor" (list $v.monitoring.serviceMonitor.enabled $name) }}
