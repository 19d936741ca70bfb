package catalog

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/fluxtext"
)

type helmRepositorySpec struct {
	Interval string `yaml:"interval"`
	URL      string `yaml:"url"`
}

type helmReleaseSpec struct {
	Interval string `yaml:"interval"`
	Chart    struct {
		Spec struct {
			Chart     string    `yaml:"chart"`
			Version   string    `yaml:"version"`
			SourceRef reference `yaml:"sourceRef"`
		} `yaml:"spec"`
	} `yaml:"chart"`
	Install       helmAction     `yaml:"install"`
	Upgrade       helmAction     `yaml:"upgrade"`
	PostRenderers []postRenderer `yaml:"postRenderers"`
	Values        *yaml.Node     `yaml:"values,omitempty"`
}

type helmAction struct {
	Strategy reference `yaml:"strategy,flow"`
}

type postRenderer struct {
	Kustomize struct {
		Patches []patch `yaml:"patches"`
	} `yaml:"kustomize"`
}

func (a *app) release() []object {
	retry := helmAction{reference{Name: "RetryOnFailure"}}
	spec := helmReleaseSpec{Interval: "30m", Install: retry, Upgrade: retry, PostRenderers: make([]postRenderer, 1)}
	chart := &spec.Chart.Spec
	chart.Chart, chart.Version, chart.SourceRef = asString(a.Chart.Name), asString(a.Chart.Version), reference{"HelmRepository", a.Name}
	// A release that changes wave is uninstalled and installed again.
	spec.PostRenderers[0].Kustomize.Patches = append(a.podLabelPatches(), keepData("helm.sh/resource-policy", "keep")...)
	if !a.Chart.Values.IsZero() {
		spec.Values = ownYAML{root: &a.Chart.Values, values: true}.forFlux()
	}
	return []object{
		a.object("source.toolkit.fluxcd.io/v1", "HelmRepository", a.Name, helmRepositorySpec{
			Interval: "24h", URL: "${CHART_URL_PREFIX}" + fluxtext.Literal(strings.TrimPrefix(a.Chart.Repository, "https://")),
		}),
		a.object("helm.toolkit.fluxcd.io/v2", "HelmRelease", a.Name, spec),
	}
}
