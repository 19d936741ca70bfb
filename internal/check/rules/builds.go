package rules

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/finding"
	"coldstart/internal/check/tree"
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
			p.reportIn(cmp.Or(failure.File, self.File), finding.BuildFailed, severity, self, "tier %q does not build: %s; %s", tier.Name(), failure.Reason, remedy)
		}
		switch {
		case tier.SourceURL != "":
			if p.Known.Remote(tier.SourceURL) == nil {
				p.report(finding.UnreadSource, finding.Unknown, self, "tier %q was not checked, because %s; to say what it brings, %s",
					tier.Name(), tier.Unread, declare("remotes"))
			}
		case tier.Unread != "":
			p.report(finding.UnreadSource, finding.Unknown, self, "tier %q was not checked, because %s", tier.Name(), tier.Unread)
		}
		p.checkRemotes(tier)
	}
	for _, generator := range p.absent.generators {
		p.report(finding.UnreadSource, finding.Unknown, generator, "%s makes objects from templates, which were not checked", describe(generator))
	}
	p.each(func(o tree.Placed) {
		if o.Type() == "Secret" && o.Encrypted() && o.Tier.Spec.Decryption == nil && !o.Marked("decrypt", "disabled") {
			p.report(finding.BuildFailed, finding.Error, o, "%s is encrypted with SOPS, but the tier does not decrypt; give it spec.decryption", describe(o))
		}
		if field := notText(o.Object); field != "" {
			p.report(finding.BuildFailed, finding.Error, o,
				"%s has a number or boolean at %s, where the API server takes only text; quote it, and if it is a variable put the quotes in its value",
				describe(o), field)
		}
	})
}

func (p *proof) checkRemotes(tier *tree.Tier) {
	inputs := map[string][]string{}
	for _, remote := range tier.Remotes {
		if !remote.Base {
			inputs[remote.File] = append(inputs[remote.File], remote.URL)
		} else if p.Known.Remote(remote.URL) == nil {
			p.reportIn(remote.File, finding.UnreadSource, finding.Unknown, itself(tier),
				"tier %q includes %s, which was not fetched; copy it into the repository, or %s", tier.Name(), remote.URL, declare("remotes"))
		}
	}
	for file, urls := range inputs {
		p.reportIn(file, finding.UnreadSource, finding.Unknown, itself(tier),
			"tier %q was built without %s, such as %s; copy them into the repository to check them", tier.Name(), finding.Count(len(urls), "remote file"), urls[0])
	}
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
