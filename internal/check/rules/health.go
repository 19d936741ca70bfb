package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

// checkHealth reports the databases and the like that a waiting tier passes before they are up.
// Flux takes a custom resource that has no status yet for a healthy one.
func (p *proof) checkHealth() {
	awaited := map[*tree.Tier]*tree.Tier{}
	for _, tier := range slices.Backward(p.Tiers) {
		for _, dep := range p.DependsOn(tier) {
			awaited[dep] = tier
		}
	}
	p.each(func(o tree.Placed) {
		if awaited[o.Tier] == nil || !o.Tier.Spec.Wait || hasHealthExpression(o.Tier, o.Object) {
			return
		}
		for _, operator := range p.Known.Operators {
			// An operator that brings CRDs is judged by the uses of those.
			if operator.Kind == o.Type() && operator.Healthy != "" && len(operator.Kinds) == 0 {
				p.report(finding.HealthCheck, p.tolerated(), o,
					"%s counts as ready as soon as it exists, so tier %q starts too early; give tier %q a healthCheckExprs entry for %s with current: %s",
					describe(o), awaited[o.Tier].Name(), o.Tier.Name(), o.Kind, operator.Healthy).Cause = o.Type()
			}
		}
	})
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
			p.report(finding.TierTimeout, finding.Warning, r.Placed,
				"%s has a timeout of %s, but its tier gives up after %s, and reports a failure while the install goes on; lower the release's timeout to that",
				describe(r.Placed), longest, tierTimeout)
		}
	}
}

// checkDrains reports disruption budgets that never let a node drain, and volumes that never become healthy.
func (p *proof) checkDrains(nodes int) {
	workloads := map[string][]tree.Placed{}
	p.each(func(o tree.Placed) {
		if o.Type() == "apps/Deployment" || o.Type() == "apps/StatefulSet" {
			workloads[o.Namespace] = append(workloads[o.Namespace], o)
		}
	})
	p.each(func(o tree.Placed) {
		var problem string
		switch spec := o.Body.Map("spec"); o.Type() {
		case "policy/PodDisruptionBudget":
			pods := 0
			for _, w := range workloads[o.Namespace] {
				if selects(spec.Map("selector"), build.NewObject(w.Body.Map("spec", "template"), "").Labels()) {
					replicas, set := w.Body.Int("spec", "replicas")
					if pods += replicas; !set {
						pods++
					}
				}
			}
			least, _ := spec.Int("minAvailable")
			if strings.TrimSuffix(fmt.Sprint(spec.Get("maxUnavailable")), "%") == "0" || spec.Text("minAvailable") == "100%" || pods > 0 && least >= pods {
				problem = "lets none of its pods be evicted, so their node never drains; allow one disruption, or add a replica"
			}
		case "postgresql.cnpg.io/Cluster":
			if instances, set := spec.Int("instances"); (!set || instances == 1) && spec.Get("enablePDB") != false {
				problem = "has one instance under a disruption budget, so its node never drains; set enablePDB: false, or add an instance"
			}
		case "storage.k8s.io/StorageClass":
			if replicas, _ := o.Body.Int("parameters", "numberOfReplicas"); nodes > 0 && replicas > nodes && o.Body.Text("provisioner") == "driver.longhorn.io" {
				problem = fmt.Sprintf("asks for %d replicas on %s, so its volumes never become healthy and a rollout waits for them; lower numberOfReplicas", replicas, finding.Count(nodes, "node"))
			}
		}
		if problem != "" {
			p.report(finding.DrainBlocked, finding.Warning, o, "%s %s", describe(o), problem)
		}
	})
}
