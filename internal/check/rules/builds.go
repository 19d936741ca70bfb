package rules

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

// checkBuilds reports tiers that do not build, and what could not be read.
func (p *proof) checkBuilds() {
	for _, tier := range p.Tiers {
		self := itself(tier)
		if failure := tier.Failure; failure != nil {
			severity, remedy := finding.Error, "nothing in it is applied until that is fixed"
			if failure.Unsure {
				severity, remedy = finding.Unknown, "what it lacks may be in a remote base, so copy that into the repository to check it"
			}
			p.reportIn(cmp.Or(failure.File, self.File), finding.BuildFailed, severity, self, "tier %q does not build: %s; %s", tier.Name(), failure.Reason, remedy).Cause =
				cmp.Or(failure.File, self.File) + failure.Reason
		}
		_, generated := p.Generator(tier.Source())
		switch {
		case tier.Spec.Suspend && slices.ContainsFunc(p.Tiers, func(other *tree.Tier) bool { return !other.Spec.Suspend && slices.Contains(p.DependsOn(other), tier) }):
			// The tiers that wait for it say so.
		case tier.Spec.Suspend:
			p.report(finding.UnreadSource, finding.Warning, self, "tier %q is suspended, so a new cluster gets nothing from it; resume it or remove it", tier.Name()).Cause = "suspended"
		case tier.SourceURL != "":
			if !p.knowsRemote(tier.SourceURL) {
				p.report(finding.UnreadSource, finding.Unknown, self, "tier %q was not checked, because %s; to learn what it brings, %s, or %s",
					tier.Name(), tier.Unread, readCharts, declare("remotes")).Cause = "remote"
			}
		// A source that is in no manifest has a finding of its own.
		case tier.Unread != "" && (tier.Spec.KubeConfig != nil || build.Unresolved(tier.Spec.Path) || generated || p.precedes(tier.Source())):
			p.report(finding.UnreadSource, finding.Unknown, self, "tier %q was not checked, because %s", tier.Name(), tier.Unread).Cause = tier.Unread
		}
		p.checkRemotes(tier)
	}
	if len(p.Tiers) == 1 && len(p.releases) == 0 && p.Tiers[0].Implied && p.Tiers[0].Failure == nil {
		p.report(finding.UnreadSource, finding.Unknown, itself(p.Tiers[0]), "the entry folder holds no Flux Kustomization or HelmRelease; name the folder that Flux was bootstrapped with")
	}
	for _, generator := range p.absent.generators {
		p.report(finding.UnreadSource, finding.Unknown, generator, "%s makes objects from templates, which were not checked", describe(generator)).Cause = "templates"
	}
	p.each(func(o tree.Placed) {
		if o.Type() == "Secret" && o.Encrypted() && o.Tier.Spec.Decryption == nil && !o.Marked("decrypt", "disabled") {
			p.report(finding.BuildFailed, finding.Error, o, "%s is encrypted with SOPS, but the tier does not decrypt; give it spec.decryption", describe(o)).Cause = "decryption " + o.Tier.Name()
		}
		if field := notText(o.Object); field != "" {
			p.report(finding.BuildFailed, finding.Error, o,
				"%s has a number or boolean at %s, where the API server takes only text; quote it, and if it is a variable put the quotes in its value",
				describe(o), field)
		}
	})
}

// knowsRemote reports whether all that matters of a remote base is known.
func (p *proof) knowsRemote(url string) bool {
	if contents, recorded := p.Inventory.Remotes[url]; recorded {
		return !slices.ContainsFunc(contents.Objects, leadsOn)
	}
	return p.Known.Remote(url) != nil
}

func (p *proof) checkRemotes(tier *tree.Tier) {
	inputs := map[string][]string{}
	for _, remote := range tier.Remotes {
		switch {
		case !remote.Base && !isInert(tier, remote):
			inputs[remote.File] = append(inputs[remote.File], remote.URL)
		case remote.Base && !p.knowsRemote(remote.URL):
			f := p.reportIn(remote.File, finding.UnreadSource, finding.Unknown, itself(tier),
				"tier %q includes %s, which was not fetched; %s, or %s", tier.Name(), remote.URL, readCharts, declare("remotes"))
			f.Cause, f.Label = "remote", remote.URL
		}
	}
	for file, urls := range inputs {
		p.reportIn(file, finding.UnreadSource, finding.Unknown, itself(tier),
			"tier %q was built without %s, such as %s; copy them into the repository to check them", tier.Name(), finding.Count(len(urls), "remote file"), urls[0]).Cause = "inputs"
	}
}

var dashboard = regexp.MustCompile(`dashboard.*\.json$|grafana.*(\.json|/download)$`)

// isInert reports whether a remote file is a dashboard that Flux does not substitute into, so that nothing in it can stop the tier.
func isInert(tier *tree.Tier, remote build.Remote) bool {
	return dashboard.MatchString(strings.ToLower(remote.URL)) && (tier.Variables == nil || !slices.ContainsFunc(tier.Objects, func(o *build.Object) bool {
		return o.File == remote.File && !o.Marked("substitute", "disabled")
	}))
}

// notText returns the first field that must be a string and is not. Substitution
// causes this: kustomize drops the quotes around "${PORT}" before Flux fills it in.
func notText(o *build.Object) (field string) {
	wrong := func(value any) bool {
		_, isNumber := value.(json.Number)
		_, isBool := value.(bool)
		return isNumber || isBool
	}
	if !slices.Contains([]string{"", "apps", "batch"}, o.Group) || o.Encrypted() {
		return ""
	}
	o.Body.Walk(func(keys []string, value any) {
		n := len(keys)
		isData := n == 2 && (o.Kind == "ConfigMap" && keys[0] == "data" || o.Kind == "Secret" && keys[0] == "stringData")
		isEnv := n > 2 && keys[n-2] == "env" && keys[n-1] == "value"
		if field == "" && (isData || isEnv) && wrong(value) {
			field = strings.Join(keys, ".")
		}
	})
	return field
}
