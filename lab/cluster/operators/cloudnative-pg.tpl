{{/* A database has claims and pods, a Service and a Secret. A pod that was ahead of its claim would sit out the scheduler's back-off. */}}
{{ define "Cluster" }}
  {{ with dig "bootstrap" "initdb" "secret" nil .Spec }}{{ $.NeedSecret $.Namespace .name "username" "password" }}
  {{ else }}{{ .Make (render "database Secret" .) }}{{ end }}
  {{ .Make (render "database Service" .) }}
  {{ $instances := list }}
  {{ range $i := until (max 1 .Spec.instances | int) }}
    {{ $labels := dict "cnpg.io/cluster" $.Name "cnpg.io/instanceRole" (ternary "primary" "replica" (eq $i 0)) }}
    {{ $instance := dict "name" (printf "%s-%d" $.Name (add1 $i)) "labels" (merge $labels (dig "inheritedMetadata" "labels" dict $.Spec)) "spec" $.Spec }}
    {{ $.Make (render "database claim" $instance) }}
    {{ $instances = append $instances $instance }}
  {{ end }}
  {{ range $instances }}
    {{ if eq (index $.Annotations "cnpg.io/hibernation") "on" }}{{ $.Remove .name }}
    {{ else }}{{ $.NeedReady "PersistentVolumeClaim" $.Namespace .name }}{{ $.Make (render "database pod" .) }}{{ end }}
  {{ end }}
  {{ range $instances }}{{ $.NeedReady "Pod" $.Namespace .name }}{{ end }}
{{ end }}

{{ define "database Secret" }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Name }}-app}
stringData:
  username: app
  password: {{ sha1sum (toString .UID) | quote }}
  dbname: app
  host: {{ .Name }}-rw
  port: "5432"
  uri: postgresql://{{ .Name }}-rw/app
  jdbc-uri: jdbc:postgresql://{{ .Name }}-rw/app
{{ end }}

{{ define "database Service" }}
apiVersion: v1
kind: Service
metadata: {name: {{ .Name }}-rw}
spec: {ports: [{port: 5432}]}
{{ end }}

{{ define "database claim" }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .name }}, labels: {{ toJson .labels }}}
spec:
  storageClassName: {{ toJson .spec.storage.storageClass }}
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ .spec.storage.size }}}}
{{ end }}

{{ define "database pod" }}
apiVersion: v1
kind: Pod
metadata: {name: {{ .name }}, labels: {{ toJson .labels }}}
spec:
  containers: [{name: postgresql, image: ghcr.io/cloudnative-pg/postgresql, resources: {{ toJson .spec.resources }}}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: {{ .name }}}}]
{{ end }}
