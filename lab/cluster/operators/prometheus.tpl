{{/* Each server has its StatefulSet, so that its claim and Secrets are put to the test. Nothing is scraped. */}}
{{ define "Alertmanager" }}{{ template "Prometheus" . }}{{ end }}

{{ define "Prometheus" }}
  {{ .Make (render "monitoring server" .) }}
  {{ .NeedReady "StatefulSet" .Namespace (print (lower .Kind) "-" .Name) }}
{{ end }}

{{ define "monitoring server" }}
{{ $program := lower .Kind }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ $program }}-{{ .Name }}}
spec:
  replicas: {{ dig "replicas" 1 .Spec }}
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {{ toJson .Spec.persistentVolumeClaimRetentionPolicy }}
  selector: {matchLabels: { {{- $program }}: {{ .Name }}}}
  template:
    metadata:
      labels: {{ merge (dict $program .Name "app.kubernetes.io/name" $program) (dig "podMetadata" "labels" dict .Spec) | toJson }}
    spec:
      containers: [{name: {{ $program }}, image: quay.io/prometheus/{{ $program }}, resources: {{ toJson .Spec.resources }}}]
      volumes:
        {{ range $i, $name := .Spec.secrets }}
        - {name: secret-{{ $i }}, secret: {secretName: {{ $name }}}}
        {{ end }}
  {{ with dig "storage" "volumeClaimTemplate" "spec" nil .Spec }}
  volumeClaimTemplates:
    - metadata: {name: {{ $program }}-{{ $.Name }}-db}
      spec: {{ merge dict . (dict "accessModes" (list "ReadWriteOnce")) | toJson }}
  {{ end }}
{{ end }}
