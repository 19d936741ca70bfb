package check

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/finding"
	"coldstart/internal/render"
)

func (p *proof) checkVariables() {
	undefined, consequence := finding.Error, ""
	if !p.strict() && p.controller("kustomize-controller").lenient() {
		undefined, consequence = finding.Warning, " and this Flux replaces with nothing"
	}
	defined := map[string]string{}
	for _, tier := range p.Tiers {
		maps.Copy(defined, tier.Variables)
		// A tier that was not built has read no variables, but its spec may list some.
		maps.Copy(defined, tier.Spec.PostBuild.Substitute)
	}
	injector, first := p.variablesInjected(), len(p.findings)
	for _, tier := range p.Tiers {
		for _, fault := range tier.Faults {
			switch {
			case len(fault.Undefined) > 0 && len(tier.Opaque) == 0:
				p.report(finding.UndefinedVariable, undefined, fault.Object, "uses %s, which nothing defines%s; define it, give it a default, or write $%s to keep the text",
					tokens(fault.Undefined), consequence, render.Token(fault.Undefined[0])).Cause = fault.Undefined[0]
			case fault.Err != nil && !unknownValues(tier, fault):
				p.report(finding.BuildFailed, finding.Error, fault.Object,
					"fails substitution: %s; write $${...} to keep the text, or annotate it kustomize.toolkit.fluxcd.io/substitute: disabled", fault.Err)
			case fault.Err != nil:
				p.report(finding.UndefinedVariable, finding.Unknown, fault.Object,
					"was checked as written, because it cannot be read without values that are not in the repository").Cause = "as written"
			}
		}
		for name := range tier.Variables {
			if !variableName.MatchString(name) {
				p.report(finding.BuildFailed, finding.Error, tier.Object, "has a variable named %q; Flux takes only letters, digits and underscores", name)
			}
		}
		if tier.Variables == nil {
			p.checkUnsubstituted(tier, defined)
		}
	}
	p.checkOpaque()
	for i, f := range p.findings[first:] {
		if injector != "" && f.Rule == finding.UndefinedVariable {
			f.Severity, f.Cause, f.Label = finding.Unknown, "injected", ""
			f.Message = fmt.Sprintf("tier %q uses variables that it is not given, unless %s adds them in the cluster; to check them, set spec.postBuild in git", f.Tier, injector)
			p.findings[first+i] = f
		}
	}
}

var variableName = regexp.MustCompile(`^[_[:alpha:]]\w*$`)

// unknownValues reports whether a token that stands in for a value may be what broke the object.
func unknownValues(tier *render.Tier, fault render.Fault) bool {
	if strings.Contains(fault.Err.Error(), "malformed") {
		return false
	}
	for name, value := range tier.Variables {
		if render.Unresolved(value) && fault.Object.Body.Contains("${"+name) {
			return true
		}
	}
	return len(fault.Undefined) > 0
}

func tokens(names []string) string {
	names = distinct(slices.Clone(names))
	for i, name := range names {
		names[i] = render.Token(name)
	}
	return finding.Some(names)
}

// checkOpaque reports each source of variables that cannot be read, once.
func (p *proof) checkOpaque() {
	readers, required, names := map[render.Ref]*render.Tier{}, map[render.Ref]bool{}, map[render.Ref][]string{}
	for _, tier := range p.Tiers {
		for _, from := range tier.Opaque {
			ref := from.In(tier.Object.Namespace)
			readers[ref], required[ref] = cmp.Or(readers[ref], tier), required[ref] || !from.Optional
			for _, fault := range tier.Faults {
				names[ref] = append(names[ref], fault.Undefined...)
			}
		}
	}
	for ref, first := range readers {
		var unchecked string
		if len(names[ref]) > 0 {
			unchecked = fmt.Sprintf(", so %s cannot be checked", tokens(names[ref]))
		}
		u := use{at: p.steps[first].start, users: []*render.Object{first.Object}, object: ref}
		// Variables are often made by hand, but hardly under the name of an object that is in git.
		switch missing, hint := required[ref] && len(p.objects[ref]) == 0 && !p.excused(u), p.nearMiss(ref); {
		case missing && (p.Known.Before.Complete || hint != "" && p.mayCopy(ref) == "") && p.mayBring(u) == "":
			p.report(finding.UndefinedVariable, finding.Error, first.Object, "takes variables from %s, which does not exist; %s", ref, cmp.Or(hint, "add it to an earlier tier"))
		case !p.isIntended(ref) && (missing || unchecked != ""):
			f := p.report(finding.UndefinedVariable, finding.Unknown, first.Object,
				"takes variables from %s, which is not in the repository%s; %s", ref, unchecked, declare("before.variables"))
			f.Cause, f.Label = "outside", ref.String()
		}
	}
}

var token = regexp.MustCompile(`(\$+)\{([_[:alpha:]]\w*)(:?[=-][^}]*)?\}`)

// checkUnsubstituted reports variables that would be applied as written.
func (p *proof) checkUnsubstituted(tier *render.Tier, defined map[string]string) {
	for _, o := range tier.Objects {
		isChild := o.Type() == render.KustomizationType
		if isChild && tier.Implied || o.IsCRD() || o.Type() == "Secret" || o.Marked("substitute", "disabled") || !o.Body.Contains("${") {
			continue
		}
		var names []string
		o.Body.Walk(func(keys []string, value any) {
			// A child's patches and images are substituted by the child, and its path has a finding of its own.
			if isChild && !slices.Contains(keys, "substitute") && !slices.Contains(keys, "dependsOn") && !slices.Contains(keys, "sourceRef") {
				return
			}
			text, _ := value.(string)
			// Scripts and dashboards have variables of their own.
			script := strings.Contains(text, "\n") || slices.Contains(keys, "command") || slices.Contains(keys, "args")
			for _, m := range token.FindAllStringSubmatch(text, -1) {
				if _, known := defined[m[2]]; m[1] == "$" && (known || !script && m[2] == strings.ToUpper(m[2])) {
					names = append(names, m[2])
				}
			}
		})
		if len(names) == 0 {
			continue
		}
		severity := p.tolerated()
		if render.Unresolved(o.Namespace + o.Name) {
			severity = finding.Error // The API server refuses such a name.
		}
		p.report(finding.UndefinedVariable, severity, o,
			"uses %s, but the tier does not substitute, so the text is applied as written; give it variables in spec.postBuild", tokens(names)).Cause = "not substituted"
	}
}

// variablesInjected names a webhook or policy that may give tiers their variables in the cluster, or returns "".
func (p *proof) variablesInjected() (by string) {
	for _, o := range p.Objects {
		switch {
		case o.Kind == "MutatingWebhookConfiguration" && o.Body.Contains("kustomizations"),
			(strings.HasSuffix(o.Group, "kyverno.io") || o.Kind == "MutatingAdmissionPolicy") && o.Body.Contains("postBuild"),
			o.Type() == render.HelmReleaseType && strings.Contains(o.Name, "kustomize-mutating-webhook"):
			by = o.String()
		}
	}
	return by
}
