package rules

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/finding"
	"coldstart/internal/check/tree"
)

func (p *proof) checkVariables() {
	undefined, consequence := finding.Error, ""
	if !p.strict && p.fluxIsLenient() {
		undefined, consequence = finding.Warning, " and this Flux replaces with nothing"
	}
	defined := map[string]bool{}
	for _, tier := range p.Tiers {
		for name := range tier.Variables {
			defined[name] = true
		}
	}
	for _, tier := range p.Tiers {
		for _, fault := range tier.Faults {
			at := tree.Placed{Object: fault.Object, Tier: tier}
			switch {
			case len(fault.Undefined) > 0 && len(tier.Opaque) == 0:
				p.report(finding.UndefinedVariable, undefined, at, "%s uses %s, which nothing defines%s; define it, give it a default, or write $%s to keep the text",
					describe(at), tokens(fault.Undefined), consequence, build.Token(fault.Undefined[0]))
			case fault.Err != nil && !unknownValues(tier, fault):
				p.report(finding.BuildFailed, finding.Error, at,
					"%s fails substitution: %s; write $${...} to keep the text, or annotate it kustomize.toolkit.fluxcd.io/substitute: disabled", describe(at), fault.Err)
			case fault.Err != nil:
				p.report(finding.UndefinedVariable, finding.Unknown, at, "%s was checked as written, because it cannot be read without values that are not in the repository", describe(at))
			}
		}
		for name := range tier.Variables {
			if !variableName.MatchString(name) {
				p.report(finding.BuildFailed, finding.Error, itself(tier), "tier %q has a variable named %q; Flux takes only letters, digits and underscores", tier.Name(), name)
			}
		}
		if tier.Variables == nil {
			p.checkUnsubstituted(tier, defined)
		}
	}
	p.checkOpaque()
}

var variableName = regexp.MustCompile(`^[_[:alpha:]]\w*$`)

// unknownValues reports whether a token that stands in for a value may be what broke the object.
func unknownValues(tier *tree.Tier, fault tree.Fault) bool {
	if strings.Contains(fault.Err.Error(), "malformed") {
		return false
	}
	for name, value := range tier.Variables {
		if build.Unresolved(value) && fault.Object.Body.Contains("${"+name) {
			return true
		}
	}
	return len(fault.Undefined) > 0
}

func tokens(names []string) string {
	out := make([]string, len(names))
	for i, name := range names {
		out[i] = build.Token(name)
	}
	return some(out)
}

// checkOpaque reports each source of variables that cannot be read, once.
func (p *proof) checkOpaque() {
	type reading struct {
		first    *tree.Tier
		required bool
		names    []string
	}
	readings := map[tree.Ref]*reading{}
	for _, tier := range p.Tiers {
		for _, ref := range tier.Opaque {
			if readings[ref] == nil {
				readings[ref] = &reading{first: tier}
			}
			r := readings[ref]
			r.required = r.required || slices.ContainsFunc(tier.Spec.PostBuild.SubstituteFrom, func(from tree.Reference) bool {
				return !from.Optional && from.In(tier.Object.Namespace) == ref
			})
			for _, fault := range tier.Faults {
				r.names = append(r.names, fault.Undefined...)
			}
		}
	}
	for ref, r := range readings {
		slices.Sort(r.names)
		missing := r.required && len(p.objects[ref]) == 0 && !p.absent.excused(ref)
		unchecked := ""
		if len(r.names) > 0 {
			unchecked = fmt.Sprintf(", so %s cannot be checked", tokens(slices.Compact(r.names)))
		}
		switch at := itself(r.first); {
		case missing && p.Known.Before.Complete && p.absent.mayHold(ref) == "":
			p.report(finding.UndefinedVariable, finding.Error, at, "tier %q takes variables from %s, which does not exist; add it to an earlier tier", r.first.Name(), ref)
		case missing || unchecked != "":
			p.report(finding.UndefinedVariable, finding.Unknown, at, "tier %q takes variables from %s, which is not in the repository%s; %s",
				r.first.Name(), ref, unchecked, declare("before.variables"))
		}
	}
}

var token = regexp.MustCompile(`(\$+)\{([_[:alpha:]]\w*)(:?[=-][^}]*)?\}`)

// checkUnsubstituted reports variables that would be applied as written.
func (p *proof) checkUnsubstituted(tier *tree.Tier, defined map[string]bool) {
	for _, o := range tier.Objects {
		// A child's patches are substituted by the child.
		if o.Type() == tree.KustomizationType || isCRD(o) || o.Type() == "Secret" || o.Marked("substitute", "disabled") || !o.Body.Contains("${") {
			continue
		}
		var names []string
		o.Body.Walk(func(keys []string, value any) {
			text, _ := value.(string)
			// Scripts and dashboards have variables of their own.
			script := strings.Contains(text, "\n") || slices.Contains(keys, "command") || slices.Contains(keys, "args")
			for _, m := range token.FindAllStringSubmatch(text, -1) {
				if m[1] == "$" && (defined[m[2]] || !script && m[2] == strings.ToUpper(m[2])) {
					names = append(names, m[2])
				}
			}
		})
		if len(names) == 0 {
			continue
		}
		severity, at := p.tolerated(), tree.Placed{Object: o, Tier: tier}
		if build.Unresolved(o.Namespace + o.Name) {
			severity = finding.Error // The API server refuses such a name.
		}
		slices.Sort(names)
		p.report(finding.UndefinedVariable, severity, at,
			"%s uses %s, but the tier does not substitute, so the text is applied as written; give it variables in spec.postBuild",
			describe(at), tokens(slices.Compact(names)))
	}
}

var fluxMinor = regexp.MustCompile(`^v?2\.(\d+)`)

// fluxIsLenient reports whether the repository installs a Flux that takes an
// undefined variable for an empty one, as those before 2.9 do by default.
func (p *proof) fluxIsLenient() bool {
	var old, switchedOff, switchedOn bool
	look := func(body build.Fields, version string) {
		if m := fluxMinor.FindStringSubmatch(version); m != nil {
			minor, _ := strconv.Atoi(m[1])
			old = old || minor < 9
		}
		switchedOff = switchedOff || body.Contains("StrictPostBuildSubstitutions=false")
		switchedOn = switchedOn || body.Contains("StrictPostBuildSubstitutions=true")
	}
	p.each(func(o tree.Placed) {
		switch {
		case o.Kind == "Deployment" && o.Name == "kustomize-controller":
			look(o.Body, o.Body.Text("metadata", "labels", "app.kubernetes.io/version"))
		case o.Kind == "FluxInstance":
			look(o.Body, o.Body.Text("spec", "distribution", "version"))
		}
	})
	for _, r := range p.releases {
		if r.chart == "flux-instance" {
			look(r.values, r.values.Text("instance", "distribution", "version"))
		}
	}
	return switchedOff || old && !switchedOn
}
