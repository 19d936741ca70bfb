package check

import (
	"cmp"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/finding"
	"coldstart/internal/render"
)

// checkBuilds reports tiers that do not build, and what could not be read.
func (p *proof) checkBuilds() {
	for _, tier := range p.Tiers {
		self := tier.Object
		if failure := tier.Failure; failure != nil {
			severity, remedy := finding.Error, "nothing in it is applied until that is fixed"
			if failure.Unsure {
				severity, remedy = finding.Unknown, "what it lacks may be in a remote base, so copy that into the repository to check it"
			}
			f := p.report(finding.BuildFailed, severity, self, "does not build: %s; %s", failure.Reason, remedy)
			f.File = cmp.Or(failure.File, self.File)
			f.Cause = f.File + failure.Reason
		}
		switch {
		case tier.Spec.Suspend && p.awaitedBy(tier) != nil:
			// The tiers that wait for it say so.
		case tier.Spec.Suspend:
			p.report(finding.UnreadSource, finding.Warning, self, "is suspended, so a new cluster gets nothing from it; resume it or remove it").Cause = "suspended"
		case tier.SourceURL != "" && !p.knowsRemote(tier.SourceURL):
			p.report(finding.UnreadSource, finding.Unknown, self,
				"was not checked, because %s; to learn what it brings, %s, or %s", tier.Unread, readCharts, declare("remotes")).Cause = "remote"
		// A source that is in no manifest has a finding of its own.
		case p.isUnreadable(tier) || tier.Unread != "" && tier.Spec.KubeConfig != nil:
			p.report(finding.UnreadSource, finding.Unknown, self, "was not checked, because %s", tier.Unread).Cause = tier.Unread
		}
		p.checkRemotes(tier)
	}
	if len(p.Tiers) == 1 && len(p.releases) == 0 && p.Tiers[0].Implied && p.Tiers[0].Failure == nil {
		p.report(finding.UnreadSource, finding.Unknown, p.Tiers[0].Object, "holds no Flux Kustomization or HelmRelease; name the folder that Flux was bootstrapped with")
	}
	for _, o := range p.Objects {
		if o.Type() == resourceSetType {
			p.report(finding.UnreadSource, finding.Unknown, o, "makes objects from templates, which were not checked").Cause = "templates"
		}
		if o.Type() == "Secret" && o.Encrypted() && o.Tier.Spec.Decryption == nil && !o.Marked("decrypt", "disabled") {
			p.report(finding.BuildFailed, finding.Error, o, "is encrypted with SOPS, but the tier does not decrypt; give it spec.decryption").Cause = "decryption " + o.Tier.Name()
		}
		if field := notText(o); field != "" {
			p.report(finding.BuildFailed, finding.Error, o,
				"has a number or boolean at %s, where the API server takes only text; quote it, and if it is a variable put the quotes in its value", field)
		}
	}
}

// awaitedBy returns the first tier that depends on another and is not suspended, or nil.
func (p *proof) awaitedBy(tier *render.Tier) *render.Tier {
	for _, other := range p.Tiers {
		if !other.Spec.Suspend && slices.Contains(p.DependsOn(other), tier) {
			return other
		}
	}
	return nil
}

func (p *proof) checkRemotes(tier *render.Tier) {
	inputs := map[string][]string{}
	for _, remote := range tier.Remotes {
		switch {
		case !remote.Base && !isInert(tier, remote):
			inputs[remote.File] = append(inputs[remote.File], remote.URL)
		case remote.Base && !p.knowsRemote(remote.URL):
			f := p.report(finding.UnreadSource, finding.Unknown, tier.Object, "includes %s, which was not fetched; %s, or %s", remote.URL, readCharts, declare("remotes"))
			f.File, f.Cause, f.Label = remote.File, "remote", remote.URL
		}
	}
	for file, urls := range inputs {
		f := p.report(finding.UnreadSource, finding.Unknown, tier.Object,
			"was built without %s, such as %s; copy them into the repository to check them", finding.Count(len(urls), "remote file"), urls[0])
		f.File, f.Cause = file, "inputs"
	}
}

var dashboard = regexp.MustCompile(`dashboard.*\.json$|grafana.*(\.json|/download)$`)

// isInert reports whether a remote file is a dashboard that Flux does not substitute into, so that nothing in it can stop the tier.
func isInert(tier *render.Tier, remote render.Remote) bool {
	return dashboard.MatchString(strings.ToLower(remote.URL)) && (tier.Variables == nil || !slices.ContainsFunc(tier.Objects, func(o *render.Object) bool {
		return o.File == remote.File && !o.Marked("substitute", "disabled")
	}))
}

// notText returns the first field that must be a string and is not. Substitution
// causes this: kustomize drops the quotes around "${PORT}" before Flux fills it in.
func notText(o *render.Object) (field string) {
	if !slices.Contains([]string{"", "apps", "batch"}, o.Group) || o.Encrypted() {
		return ""
	}
	o.Body.Walk(func(keys []string, value any) {
		n := len(keys)
		isData := n == 2 && (o.Kind == "ConfigMap" && keys[0] == "data" || o.Kind == "Secret" && keys[0] == "stringData")
		isEnv := n > 2 && keys[n-2] == "env" && keys[n-1] == "value"
		if _, isNumber := value.(json.Number); field == "" && (isData || isEnv) && (isNumber || value == true || value == false) {
			field = strings.Join(keys, ".")
		}
	})
	return field
}

// readCharts is the remedy for what has not been read.
const readCharts = "run `coldstart charts`"

// checkCharts reports the values that a chart refuses, and the records that are out of date.
func (p *proof) checkCharts() {
	for _, r := range p.releases {
		if _, recorded := p.Inventory.Releases[r.Key()]; recorded && r.read == nil {
			p.report(finding.UnreadSource, finding.Unknown, r.Object,
				"has changed since its chart was read, so its values were not checked; %s", readCharts).Cause = "changed"
		} else if r.read != nil && r.read.Refused != "" {
			p.report(finding.ChartValues, finding.Error, r.Object, "has values that %s %s refuses (%s); correct them, and %s", r.read.Chart, r.read.Version, r.read.Refused, readCharts)
		}
	}
}

// checkSchemas holds each custom resource to its CRD, where that is in a manifest or was recorded.
func (p *proof) checkSchemas() {
	schemas := map[string]*render.Schema{}
	for _, o := range p.Objects {
		key := o.Type() + "/" + o.Version
		if _, loaded := schemas[key]; !loaded {
			schemas[key] = p.schemaOf(o)
		}
		if schemas[key] == nil || o.Skipped() || o.Tier.Failure != nil || slices.ContainsFunc(o.Tier.Remotes, func(r render.Remote) bool { return !r.Base }) {
			continue
		}
		severity := finding.Warning
		var texts []string
		for _, problem := range schemas[key].Check(o) {
			if texts = append(texts, problem.Text); !problem.Absent || p.strict() {
				severity = finding.Error
			}
		}
		if len(texts) > 0 {
			p.report(finding.Schema, severity, o, "does not fit its CRD: %s; correct that, or nothing in the tier is applied", finding.Some(texts)).Cause = key + " " + texts[0]
		}
	}
}

func (p *proof) schemaOf(o *render.Object) *render.Schema {
	for _, v := range p.kinds[o.Type()] {
		if v.by != nil && v.by.IsCRD() {
			return render.SchemaOf(v.by, o.Version)
		}
	}
	// The schema of another version of the chart would refuse the fields that an upgrade brings.
	current := slices.ContainsFunc(p.kinds[o.Type()], func(v provider) bool { return v.served[o.Type()] != "" })
	var s render.Schema
	if !current || json.Unmarshal([]byte(p.Inventory.Schemas[o.Type()+"/"+o.Version]), &s) != nil {
		return nil
	}
	return &s
}

// checkOwnership reports objects that two tiers apply. Each takes the object
// over at every reconciliation, and either may delete it.
func (p *proof) checkOwnership() {
	owners := map[render.ID]*render.Object{}
	for _, o := range p.Objects {
		// An entry that no Kustomization describes may be applied once, by hand.
		if o.Tier.Implied || o.Skipped() || o.Marked("ssa", "ifnotpresent") || render.Unresolved(o.String()) {
			continue
		}
		first := cmp.Or(owners[o.ID], o)
		if owners[o.ID] = first; first.Tier == o.Tier {
			continue
		}
		severity, harm, cause := finding.Error, "they overwrite each other", first.Tier.Name()+" "+o.Tier.Name()
		if first.File == o.File {
			cause = first.Tier.Name()
		}
		differs := func(field string) bool { return !reflect.DeepEqual(first.Body[field], o.Body[field]) }
		if !slices.ContainsFunc([]string{"spec", "data", "stringData", "rules", "subjects", "roleRef"}, differs) {
			harm = "either may prune it"
			// Copies of what holds no state and only needs to exist are a common, working habit.
			if o.Type() == "Namespace" || o.Group == "source.toolkit.fluxcd.io" {
				severity, cause = p.tolerated(), "copies"
			}
		}
		p.report(finding.SharedOwnership, severity, o, "is also applied by tier %q, from %s, so %s; keep it in one tier", first.Tier.Name(), first.File, harm).Cause = cause
	}
}
