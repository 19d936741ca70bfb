{{/* A certificate is self-signed, wherever its issuer has the Secrets that it needs. No ACME server is asked. */}}
{{ define "ClusterIssuer" }}{{ template "Issuer" . }}{{ end }}

{{ define "Issuer" }}
  {{ with .Spec.ca }}{{ $.NeedSecret (or $.Namespace $.Operator.Namespace) .secretName "tls.crt" "tls.key" }}{{ end }}
{{ end }}

{{ define "Certificate" }}
  {{ $kind := .Spec.issuerRef.kind | default "Issuer" }}
  {{ $home := ternary "" .Namespace (eq $kind "ClusterIssuer") }}
  {{ .NeedReady $kind $home .Spec.issuerRef.name }}
  {{ range dig "acme" "solvers" list (.SpecOf $kind $home .Spec.issuerRef.name) }}
    {{ with dig "dns01" "cloudflare" "apiTokenSecretRef" nil . }}{{ $.NeedSecret (or $home $.Operator.Namespace) .name .key }}{{ end }}
  {{ end }}
  {{ if not (.Exists "Secret" .Namespace .Spec.secretName) }}{{ .Make (render "TLS Secret" .) }}{{ end }}
{{ end }}

{{ define "TLS Secret" }}
{{ $pair := certificate .Name }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Spec.secretName }}, labels: {controller.cert-manager.io/fao: "true"}, ownerReferences: []}
type: kubernetes.io/tls
data: {tls.crt: {{ toJson $pair.Cert }}, tls.key: {{ toJson $pair.Key }}}
{{ end }}
