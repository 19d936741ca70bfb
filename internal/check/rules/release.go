package rules

import (
	"cmp"
	"maps"
	"path"

	"coldstart/internal/check/build"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/order"
	"coldstart/internal/check/source"
	"coldstart/internal/check/tree"
)

// release is a HelmRelease, with its chart and values resolved.
type release struct {
	tree.Placed
	spec releaseSpec
	// installed is when Helm has applied the chart, CRDs included, and ready when its pods are up.
	installed, ready order.Event

	// target is the namespace that the chart is installed in.
	target         string
	source         tree.Ref
	chart, version string
	// known is nil for a chart that the knowledge does not cover.
	known  *knowledge.Chart
	values build.Fields
	// partial means that some of the values cannot be read.
	partial bool
}

type releaseSpec struct {
	Chart struct {
		Spec struct {
			Chart     string         `json:"chart"`
			Version   string         `json:"version"`
			SourceRef tree.Reference `json:"sourceRef"`
		} `json:"spec"`
	} `json:"chart"`
	ChartRef         *tree.Reference  `json:"chartRef"`
	DependsOn        []tree.Reference `json:"dependsOn"`
	ValuesFrom       []tree.Reference `json:"valuesFrom"`
	ReleaseName      string           `json:"releaseName"`
	TargetNamespace  string           `json:"targetNamespace"`
	StorageNamespace string           `json:"storageNamespace"`
	Install          action           `json:"install"`
	Upgrade          action           `json:"upgrade"`
}

type action struct {
	CRDs            string `json:"crds"`
	CreateNamespace bool   `json:"createNamespace"`
	Remediation     struct {
		Retries int `json:"retries"`
	} `json:"remediation"`
	Strategy struct {
		Name string `json:"name"`
	} `json:"strategy"`
}

func (p *proof) newRelease(o tree.Placed) *release {
	r := &release{Placed: o}
	spec := maps.Clone(o.Body.Map("spec"))
	delete(spec, "values")
	_ = spec.Decode(&r.spec) // A field of the wrong type stays empty, and the rules that read it say so.
	r.installed = p.event(o, p.steps[o.Tier].applied)
	r.ready = p.event(o, r.installed)
	r.target = cmp.Or(r.spec.TargetNamespace, o.Namespace)
	p.resolveChart(r)
	p.resolveValues(r)
	return r
}

func (p *proof) resolveChart(r *release) {
	chart := r.spec.Chart.Spec
	r.source, r.chart, r.version = chart.SourceRef.In(r.Namespace), path.Base(chart.Chart), chart.Version
	if r.spec.ChartRef != nil {
		r.source, r.chart = r.spec.ChartRef.In(r.Namespace), r.spec.ChartRef.Name
	}
	var url string
	if found := p.Find(r.source); len(found) > 0 {
		spec := found[0].Body.Map("spec")
		switch url = spec.Text("url"); r.source.Kind {
		case "OCIRepository":
			r.chart = path.Base(url)
			r.version = cmp.Or(spec.Text("ref", "digest"), spec.Text("ref", "semver"), spec.Text("ref", "tag"))
		case "HelmChart":
			r.chart, r.version = path.Base(spec.Text("chart")), spec.Text("version")
		}
	}
	r.known = p.Known.Chart(r.chart, url)
}

func (p *proof) resolveValues(r *release) {
	r.values = build.Fields{}
	for _, from := range r.spec.ValuesFrom {
		if from.TargetPath != "" {
			continue
		}
		found := p.Find(from.In(r.Namespace))
		if len(found) == 0 || found[0].Kind == "Secret" || found[0].Encrypted() {
			r.partial = true
			continue
		}
		text := []byte(found[0].Data()[cmp.Or(from.ValuesKey, "values.yaml")])
		if source.CheckAliases(text) != nil {
			r.partial = true
			continue
		}
		values, err := build.ParseFields(text)
		r.values, r.partial = merge(r.values, values), r.partial || err != nil
	}
	r.values = merge(r.values, r.Body.Map("spec", "values"))
}

// merge lays over on top of base as Helm does, and changes neither.
func merge(base, over map[string]any) map[string]any {
	out := make(map[string]any, len(base)+len(over))
	maps.Copy(out, base)
	for key, value := range over {
		lower, lowerIsMap := out[key].(map[string]any)
		if upper, upperIsMap := value.(map[string]any); lowerIsMap && upperIsMap {
			value = merge(lower, upper)
		}
		out[key] = value
	}
	return out
}

// precedesFlux returns the value which shows that the chart was installed before Flux, or "".
func (r *release) precedesFlux() string {
	for _, key := range r.known.PrecedesFluxWhen {
		if (knowledge.Effect{When: []string{key}}).Applies(r.values) {
			return key
		}
	}
	return ""
}

// brings reports whether the release has an effect of its chart. Values that
// cannot be read get the benefit of the doubt.
func (r *release) brings(e knowledge.Effect) bool {
	if len(e.Kinds) > 0 && r.known.CRDsFolder && r.spec.Install.CRDs == "Skip" {
		return false
	}
	if r.partial {
		e.When = nil
	}
	return e.Applies(r.values)
}
