{{/* The real operator crashes unless all of its CRDs exist, and watches only its own namespace. */}}
{{ define "Keycloak's operator" }}
  {{ range kindsOf "keycloak" }}{{ $.Need ($.Exists "CustomResourceDefinition" "" .Name) "the operator lacks the CRD %s" .Name }}{{ end }}
  {{ .Need (eq .Namespace .Operator.Namespace) "the operator watches only %s" .Operator.Namespace }}
{{ end }}

{{/* A server starts once it has its database and Secrets. */}}
{{ define "Keycloak" }}
  {{ template "Keycloak's operator" . }}
  {{ .Make (render "Keycloak's server" .) }}
  {{ with dig "db" "host" "" .Spec | splitList "." | first }}
    {{ $.Need (hasSuffix "-rw" .) "no database answers at %s" . }}
    {{ $.NeedReady "Cluster" $.Namespace (trimSuffix "-rw" .) }}
  {{ end }}
  {{ .NeedReady "StatefulSet" .Namespace .Name }}
{{ end }}

{{ define "Keycloak's server" }}
{{ $labels := dict "app" "keycloak" "app.kubernetes.io/instance" .Name | toJson }}
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ .Name }}}
spec:
  replicas: {{ dig "instances" 1 .Spec }}
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      containers: [{name: keycloak, image: quay.io/keycloak/keycloak, resources: {{ toJson .Spec.resources }}}]
      volumes:
        {{ range $name, $ref := pick (.Spec.db | default dict) "usernameSecret" "passwordSecret" }}
        - {name: {{ lower $name }}, secret: {secretName: {{ $ref.name }}, items: [{key: {{ $ref.key }}, path: value}]}}
        {{ end }}
        {{ with dig "bootstrapAdmin" "user" "secret" "" .Spec }}
        - {name: admin, secret: {secretName: {{ . }}, items: [{key: username, path: username}, {key: password, path: password}]}}
        {{ end }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Name }}-service}
spec: {selector: {{ $labels }}, ports: [{name: http, port: 8080}]}
{{ end }}

{{/* The realm itself is not read. An import that is done stays so. */}}
{{ define "KeycloakRealmImport" }}
  {{ if not (.Says "Done") }}
    {{ template "Keycloak's operator" . }}
    {{ .NeedReady "Keycloak" .Namespace .Spec.keycloakCRName }}
    {{ range .Spec.placeholders }}{{ $.NeedSecret $.Namespace .secret.name .secret.key }}{{ end }}
  {{ end }}
{{ end }}
