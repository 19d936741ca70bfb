{{- $v := .Values }}{{ $name := include "fullname" . }}{{ $env := list }}
{{- with $v.credentials.existingSecret }}{{ $env = include "secretEnv" (list . "cloud") | fromYamlArray }}{{ end }}
{{ include "workload" (dict "name" $name "image" "docker.io/velero/velero" "values" (omit $v "initContainers") "env" $env) }}
{{- if $v.deployNodeAgent }}
{{ include "workload" (dict "kind" "DaemonSet" "name" "node-agent" "image" "docker.io/velero/velero" "values" $v.nodeAgent "args" $v.nodeAgent.extraArgs "env" $env "hostPath" "/var/lib/kubelet/pods") }}
{{- end }}
{{- range $suffix, $config := $v.configMaps }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}-{{ $suffix }}}
data: {{ toJson $config.data }}
{{- end }}
{{- range $v.configuration.backupStorageLocation }}
---
apiVersion: velero.io/v1
kind: BackupStorageLocation
metadata: {name: {{ .name | default "default" }}}
spec: {{ merge (pick . "provider" "default" "accessMode" "config") (dict "objectStorage" (pick . "bucket" "prefix")) | toJson }}
{{- end }}
{{- if $v.snapshotsEnabled }}
{{- range $v.configuration.volumeSnapshotLocation }}
---
apiVersion: velero.io/v1
kind: VolumeSnapshotLocation
metadata: {name: {{ .name | default "default" }}}
spec: {{ pick . "provider" "config" | toJson }}
{{- end }}
{{- end }}
{{- range $schedule, $spec := $v.schedules }}
---
apiVersion: velero.io/v1
kind: Schedule
metadata: {name: {{ $name }}-{{ $schedule }}}
spec: {{ pick $spec "schedule" "template" "paused" "useOwnerReferencesInBackup" | toJson }}
{{- end }}
{{ include "monitor" (list (and $v.metrics.serviceMonitor.enabled (not $v.metrics.serviceMonitor.autodetect)) $name) }}
