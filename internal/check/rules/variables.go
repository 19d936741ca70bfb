package rules

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

func (p *proof) checkVariables() {
	undefined, consequence := finding.Error, ""
	if !p.strict && p.controller("kustomize-controller").lenient() {
		undefined, consequence = finding.Warning, " and this Flux replaces with nothing"
	}
	defined := map[string]bool{}
	for _, tier := range p.Tiers {
		for name := range tier.Variables {
			defined[name] = true
		}
		// A tier that was not built has read no variables, but its spec may list some.
		if tier.Spec.PostBuild != nil {
			for name := range tier.Spec.PostBuild.Substitute {
				defined[name] = true
			}
		}
	}
	injector, first := p.variablesInjected(), len(p.findings)
	for _, tier := range p.Tiers {
		for _, fault := range tier.Faults {
			at := tree.Placed{Object: fault.Object, Tier: tier}
			switch {
			case len(fault.Undefined) > 0 && len(tier.Opaque) == 0:
				p.report(finding.UndefinedVariable, undefined, at, "%s uses %s, which nothing defines%s; define it, give it a default, or write $%s to keep the text",
					describe(at), tokens(fault.Undefined), consequence, build.Token(fault.Undefined[0])).Cause = fault.Undefined[0]
			case fault.Err != nil && !unknownValues(tier, fault):
				p.report(finding.BuildFailed, finding.Error, at,
					"%s fails substitution: %s; write $${...} to keep the text, or annotate it kustomize.toolkit.fluxcd.io/substitute: disabled", describe(at), fault.Err)
			case fault.Err != nil:
				p.report(finding.UndefinedVariable, finding.Unknown, at, "%s was checked as written, because it cannot be read without values that are not in the repository", describe(at)).Cause = "as written"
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
	return finding.Some(out)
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
		at, start := itself(r.first), p.steps[r.first].start
		missing := r.required && len(p.objects[ref]) == 0 && !p.excused(at, ref)
		// Variables are often made by hand, but hardly under the name of an object that is in git.
		hint := p.nearMiss(ref)
		decided := missing && (p.Known.Before.Complete || hint != "" && p.mayCopy(ref) == "") && p.mayHold(ref, start) == ""
		unchecked := ""
		if len(r.names) > 0 {
			unchecked = fmt.Sprintf(", so %s cannot be checked", tokens(slices.Compact(r.names)))
		}
		switch {
		case decided:
			p.report(finding.UndefinedVariable, finding.Error, at, "tier %q takes variables from %s, which does not exist; %s", r.first.Name(), ref, cmp.Or(hint, "add it to an earlier tier"))
		case p.absent.intendedObjects[tree.Ref{Kind: ref.Kind, Name: ref.Name}]:
		case missing || unchecked != "":
			f := p.report(finding.UndefinedVariable, finding.Unknown, at, "tier %q takes variables from %s, which is not in the repository%s; %s",
				r.first.Name(), ref, unchecked, declare("before.variables"))
			f.Cause, f.Label = "outside", ref.String()
		}
	}
}

var token = regexp.MustCompile(`(\$+)\{([_[:alpha:]]\w*)(:?[=-][^}]*)?\}`)

// checkUnsubstituted reports variables that would be applied as written.
func (p *proof) checkUnsubstituted(tier *tree.Tier, defined map[string]bool) {
	for _, o := range tier.Objects {
		isTier := o.Type() == tree.KustomizationType
		if isTier && tier.Implied || o.IsCRD() || o.Type() == "Secret" || o.Marked("substitute", "disabled") || !o.Body.Contains("${") {
			continue
		}
		var names []string
		o.Body.Walk(func(keys []string, value any) {
			// A child's patches and images are substituted by the child, and its path has a finding of its own.
			if isTier && !slices.Contains(keys, "substitute") && !slices.Contains(keys, "dependsOn") && !slices.Contains(keys, "sourceRef") {
				return
			}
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
			describe(at), tokens(slices.Compact(names))).Cause = "not substituted"
	}
}
