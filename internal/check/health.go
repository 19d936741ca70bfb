package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"coldstart/internal/finding"
	"coldstart/internal/render"
)

func (p *proof) checkReleases() {
	for _, r := range p.releases {
		if !r.Spec.Install.Retries() {
			p.report(finding.HelmRetry, finding.Error, r.Object,
				"has no retry policy, so one slow install stalls it for good; set install.strategy.name: RetryOnFailure")
		} else if !r.Spec.Upgrade.Retries() {
			p.report(finding.HelmRetry, finding.Warning, r.Object,
				"does not retry upgrades, so one slow upgrade stalls it; set upgrade.strategy.name: RetryOnFailure")
		}
		// A chart from git or a bucket has the version of its source.
		versioned := slices.Contains([]string{"HelmRepository", "OCIRepository", "HelmChart"}, r.Source.Kind)
		unreadable := render.Unresolved(r.ChartVersion) || r.Spec.ChartRef != nil && p.Find(r.Source) == nil
		if versioned && !unreadable && !r.Pinned() {
			p.report(finding.FloatingVersion, finding.Error, r.Object,
				"follows version %q of its chart, so a rebuild may install another; pin one version, such as 1.2.3", cmp.Or(r.ChartVersion, "*"))
		}
	}
}

// checkHealth reports the databases and the like that a waiting tier passes before they are up.
// Flux takes a custom resource that has no status yet for a healthy one.
func (p *proof) checkHealth() {
	for _, operator := range p.Known.Operators {
		for _, o := range p.OfType(operator.Kind) {
			// An operator that brings CRDs is judged by the uses of those.
			if operator.Healthy == "" || len(operator.Kinds) > 0 || !o.Tier.Spec.Wait || hasHealthExpression(o.Tier, o) {
				continue
			}
			if next := p.awaitedBy(o.Tier); next != nil {
				p.report(finding.HealthCheck, p.tolerated(), o,
					"counts as ready as soon as it exists, so tier %q starts too early; give tier %q a healthCheckExprs entry for %s with current: %s",
					next.Name(), o.Tier.Name(), o.Kind, operator.Healthy).Cause = o.Type()
			}
		}
	}
}

// checkTimeouts reports releases that may still be installing when their tier gives up.
func (p *proof) checkTimeouts() {
	for _, r := range p.releases {
		tierTimeout, err := time.ParseDuration(r.Tier.Spec.Timeout)
		if err != nil || !r.Tier.Spec.Wait {
			continue
		}
		var longest time.Duration
		for _, text := range []string{r.Spec.Install.Timeout, r.Spec.Upgrade.Timeout} {
			timeout, _ := time.ParseDuration(cmp.Or(text, r.Spec.Timeout, "5m")) // The API server refuses what is no duration.
			longest = max(longest, timeout)
		}
		if longest > tierTimeout {
			p.report(finding.TierTimeout, finding.Warning, r.Object,
				"has a timeout of %s, but its tier gives up after %s, and reports a failure while the install goes on; lower the release's timeout to that", longest, tierTimeout)
		}
	}
}

// checkDrains reports disruption budgets that never let a node drain, and volumes that never become healthy.
func (p *proof) checkDrains() {
	workloads, nodes := p.OfType("apps/Deployment", "apps/StatefulSet"), len(p.stack.Nodes())
	for _, o := range p.OfType("policy/PodDisruptionBudget") {
		spec, pods := o.Spec(), 0
		for _, w := range workloads {
			if w.Namespace == o.Namespace && selects(spec.Map("selector"), render.NewObject(w.Spec().Map("template"), "").Labels()) {
				pods += count(w.Spec(), "replicas")
			}
		}
		least, _ := spec.Int("minAvailable")
		if strings.TrimSuffix(fmt.Sprint(spec.Get("maxUnavailable")), "%") == "0" || spec.Text("minAvailable") == "100%" || pods > 0 && least >= pods {
			p.report(finding.DrainBlocked, finding.Warning, o, "lets none of its pods be evicted, so their node never drains; allow one disruption, or add a replica")
		}
	}
	for _, o := range p.OfType("postgresql.cnpg.io/Cluster") {
		if count(o.Spec(), "instances") == 1 && o.Spec().Get("enablePDB") != false {
			p.report(finding.DrainBlocked, finding.Warning, o, "has one instance under a disruption budget, so its node never drains; set enablePDB: false, or add an instance")
		}
	}
	for _, o := range p.OfType(storageClassType) {
		if replicas, _ := o.Body.Int("parameters", "numberOfReplicas"); replicas > nodes && o.Body.Text("provisioner") == "driver.longhorn.io" {
			p.report(finding.DrainBlocked, finding.Warning, o,
				"asks for %d replicas on %s, so its volumes never become healthy and a rollout waits for them; lower numberOfReplicas", replicas, finding.Count(nodes, "node"))
		}
	}
}
