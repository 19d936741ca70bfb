package mirror

import (
	"bytes"
	"embed"
	"regexp"
	"strings"
	"text/template"

	"coldstart/lab/mirror/crds"
)

//go:embed manifests
var manifestFiles embed.FS

var manifestTemplates = template.Must(template.New("").Funcs(template.FuncMap{"fields": strings.Fields}).ParseFS(manifestFiles, "manifests/*"))

const keycloakFiles = `raw.githubusercontent.com/keycloak/keycloak-k8s-resources/VERSION/kubernetes/`

// manifests are served at any release's address. Each is a set of CRDs and a template.
var manifests = []struct {
	url            *regexp.Regexp
	crds, template string
}{
	{address(`github.com/kubernetes-sigs/gateway-api/releases/download/vVERSION/standard-install.yaml`), "gateway-api", ""},
	{address(`github.com/fluxcd/flux2/releases/download/vVERSION/install.yaml`), "flux", "flux.tpl"},
	{address(`github.com/kubevirt/kubevirt/releases/download/vVERSION/kubevirt-operator.yaml`), "kubevirt-installer", "kubevirt.tpl"},
	{address(`github.com/kubevirt/containerized-data-importer/releases/download/vVERSION/cdi-operator.yaml`), "cdi-installer", "cdi.tpl"},
	{address(keycloakFiles + `kubernetes.yml`), "", "keycloak.tpl"},
}

func address(pattern string) *regexp.Regexp {
	return regexp.MustCompile("^" + strings.Replace(regexp.QuoteMeta(pattern), "VERSION", `(\d+\.\d+\.\d+)`, 1) + "$")
}

func (s *server) manifest(url string) ([]byte, error) {
	for _, m := range manifests {
		match := m.url.FindStringSubmatch(url)
		if match == nil {
			continue
		}
		var out bytes.Buffer
		if m.template != "" {
			if err := manifestTemplates.ExecuteTemplate(&out, m.template, match[1]); err != nil {
				return nil, err
			}
		}
		if m.crds != "" {
			definitions, err := s.crds.Manifest(m.crds)
			if err != nil {
				return nil, err
			}
			out.WriteString(definitions)
		}
		return out.Bytes(), nil
	}
	for _, kind := range crds.Kinds("keycloak") {
		if address(keycloakFiles + kind.Name + "-v1.yml").MatchString(url) {
			definition, err := s.crds.Definition(kind)
			return append([]byte("---\n"), definition...), err
		}
	}
	return nil, errUnknown
}
