package rules

import (
	"cmp"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/finding"
)

var exactVersion = regexp.MustCompile(`^(v?\d+\.\d+\.\d+([-+_][0-9A-Za-z.+_-]+)?|sha256:[0-9a-f]{64})$`)

func (p *proof) checkReleases() {
	for _, r := range p.releases {
		if !r.Spec.Install.Retries() {
			p.report(finding.HelmRetry, finding.Error, r.Placed,
				"%s has no retry policy, so one slow install stalls it for good; set install.strategy.name: RetryOnFailure", describe(r.Placed))
		} else if !r.Spec.Upgrade.Retries() {
			p.report(finding.HelmRetry, finding.Warning, r.Placed,
				"%s does not retry upgrades, so one slow upgrade stalls it; set upgrade.strategy.name: RetryOnFailure", describe(r.Placed))
		}
		// A chart from git or a bucket has the version of its source.
		versioned := slices.Contains([]string{"HelmRepository", "OCIRepository", "HelmChart"}, r.Source.Kind)
		unreadable := build.Unresolved(r.ChartVersion) || r.Spec.ChartRef != nil && len(p.Find(r.Source)) == 0
		if versioned && !unreadable && !exactVersion.MatchString(r.ChartVersion) {
			p.report(finding.FloatingVersion, finding.Error, r.Placed,
				"%s follows version %q of its chart, so a rebuild may install another; pin one version, such as 1.2.3", describe(r.Placed), cmp.Or(r.ChartVersion, "*"))
		}
	}
}

// Bootstrap is the Cilium release that the program installs and Flux adopts.
// Its zero value means that there is none.
type Bootstrap struct {
	Tier, Name, Namespace, Version string
	// APIHost is the VIP.
	APIHost string
	// Values is nil when they cannot be read.
	Values build.Fields
}

// checkCilium makes sure that Flux upgrades the running release in place. Under
// any other name it would install a second CNI, and on pruning remove the only one.
func (p *proof) checkCilium(site Site) {
	b, found := site.Cilium, false
	for _, r := range p.releases {
		if r.Chart != "cilium" || b.Name == "" {
			continue
		}
		found = true
		p.checkCiliumValues(r, site)
		for _, c := range []struct{ field, got, want string }{
			{"releaseName", r.HelmName(), b.Name},
			{"targetNamespace", r.Target, b.Namespace},
			{"storageNamespace", cmp.Or(r.Spec.StorageNamespace, r.Namespace), b.Namespace},
			{"chart version", strings.TrimPrefix(r.ChartVersion, "v"), strings.TrimPrefix(b.Version, "v")},
			{"k8sServiceHost", r.Values.Text("k8sServiceHost"), b.APIHost},
		} {
			if c.got != c.want {
				p.report(finding.CiliumMismatch, finding.Error, r.Placed,
					"%s has %s %q, where the bootstrap release has %q; make them equal", describe(r.Placed), c.field, c.got, c.want)
			}
		}
		if differing := differences(r.Values, b.Values, ""); b.Values != nil && len(differing) > 0 {
			p.report(finding.CiliumMismatch, finding.Error, r.Placed,
				"%s has other values than the bootstrap release (%s); set them in the values file that both read", describe(r.Placed), finding.Some(differing))
		}
		certain, probable := r.kindsNeeded()
		for _, kind := range slices.Concat(certain, probable) {
			if group, name, _ := strings.Cut(kind, "/"); !p.absent.existingKinds.Has(group, name) {
				p.report(finding.CiliumValues, finding.Error, r.Placed,
					"%s has values that need the CRD of %s, but Cilium is first installed before any tier; switch that off, and write the object in a later tier", describe(r.Placed), kind)
			}
		}
		if r.Tier.Spec.Prune && !r.Marked("prune", "disabled") {
			p.report(finding.CiliumMismatch, finding.Error, r.Placed, "%s can be pruned, which would uninstall the CNI; turn pruning off", describe(r.Placed))
		}
	}
	for _, tier := range p.Tiers {
		if !found && tier.Name() == b.Tier && tier.Failure == nil {
			p.report(finding.CiliumMismatch, finding.Error, itself(tier), "no HelmRelease adopts the bootstrap's Cilium, so it would never be upgraded; add one to tier %q", b.Tier)
		}
	}
}

// differences lists the keys at which two sets of values differ.
func differences(a, b map[string]any, prefix string) []string {
	var keys []string
	for key := range build.Merge(a, b) {
		left, leftIsMap := a[key].(map[string]any)
		if right, rightIsMap := b[key].(map[string]any); leftIsMap && rightIsMap {
			keys = append(keys, differences(left, right, prefix+key+".")...)
		} else if !reflect.DeepEqual(a[key], b[key]) {
			keys = append(keys, prefix+key)
		}
	}
	slices.Sort(keys)
	return keys
}
