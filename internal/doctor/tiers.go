package doctor

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"coldstart/components/fluxspec"
	"coldstart/internal/finding"
	"coldstart/internal/kube"
	"coldstart/internal/plan"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

// slowAfter is how long a tier may be busy before that is worth saying. A healthy one is busy at every interval.
const slowAfter = 3 * time.Minute

// tierState is a tier's place in the search for root causes.
type tierState struct {
	needs []string
	// waiting is true for a tier that has no fault of its own, but is not Ready.
	waiting bool
	// fault is what to report if no tier ahead of it has one.
	fault *plan.Finding
	// blocks is true if the fault keeps later tiers from being applied.
	blocks bool
}

type tierGraph map[string]*tierState

// ahead returns every tier that name needs, directly or not. In a cycle, that includes name.
func (g tierGraph) ahead(name string) map[string]bool {
	seen := map[string]bool{}
	for queue := slices.Clone(g[name].needs); len(queue) > 0; queue = queue[1:] {
		if next := queue[0]; !seen[next] && g[next] != nil {
			seen[next] = true
			queue = append(queue, g[next].needs...)
		}
	}
	return seen
}

// tiers reports each fault that has no other ahead of it, with what waits behind it.
func (e *evaluation) tiers() {
	if e.Cluster.Tiers == nil {
		return
	}
	g := e.tierGraph()
	names := slices.Sorted(maps.Keys(g))
	ahead := map[string]map[string]bool{}
	for _, name := range names {
		ahead[name] = g.ahead(name)
	}
	for _, name := range names {
		if t := g[name]; ahead[name][name] && t.fault == nil {
			t.blocks, t.fault = true, tierFinding(finding.Error, name, "depends on itself, through "+finding.Some(t.needs),
				reapply("tiers/*")+", which puts back the dependencies that the stack declares")
		}
	}
	for _, name := range names {
		explained := slices.ContainsFunc(names, func(other string) bool {
			return g[other].blocks && ahead[name][other] && (!ahead[other][name] || other < name) // one speaks for a cycle
		})
		if g[name].fault == nil || explained && g[name].blocks {
			continue
		}
		f := *g[name].fault
		behind := slices.DeleteFunc(slices.Clone(names), func(other string) bool {
			return other == name || !ahead[other][name] || !g[other].waiting && !g[other].blocks
		})
		if len(behind) > 0 {
			f.Message += fmt.Sprintf(". %s behind it", waitCount(len(behind)))
		}
		e.add(f.Severity, f.Rule, f.Object, f.Message, f.Next)
	}
}

func waitCount(n int) string {
	if n == 1 {
		return "1 tier waits"
	}
	return fmt.Sprintf("%d tiers wait", n)
}

func tierFinding(severity finding.Severity, name, what, next string) *plan.Finding {
	return &plan.Finding{Rule: StuckTier, Severity: severity, Object: name, Message: "tier " + name + " " + what, Next: next}
}

// tierGraph holds the cluster's tiers, and those that should be there and are not.
func (e *evaluation) tierGraph() tierGraph {
	g := tierGraph{}
	for _, k := range e.Cluster.Tiers {
		t := e.judgeTier(k)
		for _, d := range k.Spec.DependsOn {
			if d.Namespace == "" || d.Namespace == fluxspec.Namespace {
				t.needs = append(t.needs, d.Name)
			}
		}
		g[k.Name] = t
	}
	for _, declared := range tiers.Graph(e.s) {
		if g[declared.Name] == nil {
			t := &tierState{blocks: true, fault: tierFinding(finding.Warning, declared.Name, "is not in the cluster", "run `pulumi up`. If it was deleted by hand, "+reapply("tiers/"+declared.Name))}
			for _, d := range declared.DependsOn {
				t.needs = append(t.needs, d.Name)
			}
			g[declared.Name] = t
		}
	}
	for _, k := range e.Cluster.Tiers {
		for _, name := range g[k.Name].needs {
			if g[name] == nil {
				g[name] = &tierState{blocks: true, fault: tierFinding(finding.Error, name, "does not exist, but "+k.Name+" depends on it",
					"take it out of that tier's dependsOn. If that tier is the stack's, "+reapply("tiers/"+k.Name))}
			}
		}
	}
	return g
}

func (e *evaluation) judgeTier(k kube.Object) *tierState {
	name, ready := k.Name, k.Ready()
	stuck := func(severity finding.Severity, what, next string) *tierState {
		return &tierState{blocks: true, fault: tierFinding(severity, name, what, next)}
	}
	switch {
	case k.Spec.Suspend && e.s.Recovery.HoldApps: // on purpose, and reported once
		return &tierState{waiting: true}
	case k.Spec.Suspend:
		t := stuck(finding.Warning, "is suspended, so it takes no commit", "run `flux resume kustomization "+name+"`")
		t.blocks = ready.Status != "True"
		return t
	case ready.Status == "True":
		return &tierState{}
	case ready.Reason == "DependencyNotReady", ready.Reason == "HealthCheckCanceled",
		ready.Reason == "ArtifactFailed" && e.failed(GitSource),
		ready.Reason == "BuildFailed" && e.failed(ClusterVars):
		return &tierState{waiting: true}
	}
	reason, failure := e.lastFailure(k)
	since := ready.LastTransitionTime.Time
	if since.IsZero() {
		since = k.CreationTimestamp.Time
	}
	if arrived, superseded := e.supersededAt(k); superseded && reason != "" {
		if e.Now.Sub(arrived) <= slowAfter {
			return stuck(finding.Unknown, "failed on an earlier commit, and has not finished with the latest", "run this again in a few minutes")
		}
		reason, since = "", arrived
	}
	// Only a tier that got as far as applying can be held up by what it applied.
	if reason == "" || reason == "HealthCheckFailed" {
		if culprit, next := e.culprit(k); culprit != "" {
			return stuck(finding.Error, "is stuck on "+culprit, next)
		}
	}
	switch busy := e.Now.Sub(since); {
	case reason != "":
		return stuck(finding.Error, "is stuck: "+plan.Excerpt(failure), e.tierAdvice(name, reason, failure))
	case busy > slowAfter:
		return stuck(finding.Warning, fmt.Sprintf("has been busy for %s", finding.Count(int(busy.Minutes()), "minute")),
			"if it is not just slow, "+e.tierAdvice(name, "HealthCheckFailed", ""))
	}
	return &tierState{waiting: true}
}

// overrides reports Helm values of the owner's that pulumi up has not yet given to their tier.
func (e *evaluation) overrides() {
	if e.OverridesErr != nil {
		e.warn(SiteValues, settings.SiteFolder, "the next update would be refused: "+plan.Excerpt(e.OverridesErr.Error()), "run `coldstart check --stack "+e.s.Stack+"`")
		return
	}
	declared := tiers.Graph(e.s)
	for _, k := range e.Cluster.Tiers {
		name := k.Name
		live := slices.DeleteFunc(slices.Clone(k.Spec.Patches), func(p fluxspec.Patch) bool { return p.Target.Kind != "HelmRelease" })
		if slices.ContainsFunc(declared, func(t *tiers.Tier) bool { return t.Name == name }) && !slices.Equal(live, e.Overrides[name]) {
			e.warn(SiteValues, name, "tier "+name+" runs with other Helm values than "+settings.ValuesFolder+" holds", "run `pulumi up`")
		}
	}
}
