{{/* These check what they refer to. No registry is scanned, and nothing is committed. */}}
{{ define "ImageRepository" }}
  {{ with .Spec.secretRef }}{{ $.NeedSecret $.Namespace .name }}{{ end }}
{{ end }}

{{ define "ImagePolicy" }}
  {{ with .Spec.imageRepositoryRef }}{{ $.NeedReady "ImageRepository" (or .namespace $.Namespace) .name }}{{ end }}
{{ end }}

{{ define "ImageUpdateAutomation" }}
  {{ with .Spec.sourceRef }}{{ $.Need ($.Exists "GitRepository" (or .namespace $.Namespace) .name) "GitRepository %s not found" .name }}{{ end }}
{{ end }}
