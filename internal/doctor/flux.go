package doctor

import (
	"fmt"
	"maps"
	"slices"

	"coldstart/components/fluxspec"
	"coldstart/internal/finding"
	"coldstart/internal/plan"
	"coldstart/internal/tiers"
)

// reapply is the advice for an object that was changed in the cluster, of which Pulumi's state does not know.
func reapply(resource string) string {
	return "run `" + plan.RefreshCommand(resource) + "`, then `pulumi up`"
}

func (e *evaluation) vars() {
	if e.Cluster.Vars == nil || e.fluxAbsent() {
		return
	}
	if len(e.Cluster.Vars) == 0 {
		e.fail(ClusterVars, fluxspec.VarsName, "the ConfigMap cluster-vars is missing, and no tier builds without it", reapply("flux-vars"))
		return
	}
	have, want := e.Cluster.Vars[0].Data, tiers.Vars(e.s)
	if e.BackupFolder != "" {
		want[tiers.BackupPrefix] += "/" + e.BackupFolder
	}
	var differences []string
	for _, name := range slices.Sorted(maps.Keys(want)) {
		if value, set := have[name]; !set {
			differences = append(differences, name+" is missing")
		} else if value != want[name] {
			differences = append(differences, fmt.Sprintf("%s is %q, not %q", name, plan.Excerpt(value), plan.Excerpt(want[name])))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(have)) {
		if _, known := want[name]; !known {
			differences = append(differences, name+" is not the stack's, so a rebuilt cluster would lack it")
		}
	}
	if len(differences) > 0 {
		e.warn(ClusterVars, fluxspec.VarsName, "cluster-vars differs from the stack: "+finding.Some(differences),
			"run `pulumi up`. If it was changed in the cluster and not in the stack file, "+reapply("flux-vars"))
	}
}

func (e *evaluation) fluxAbsent() bool {
	return e.Cluster.Controllers != nil && len(e.Cluster.Controllers) == 0
}

func (e *evaluation) flux() {
	c := e.Cluster
	if e.fluxAbsent() {
		if !e.failed(CiliumAgent) {
			e.fail(FluxController, fluxspec.Namespace, "Flux is not installed", "run `pulumi up`")
		}
		return
	}
	// A dead controller leaves every status as it last wrote it.
	var dead []string
	for _, d := range c.Controllers {
		if d.Status.AvailableReplicas == 0 {
			dead = append(dead, d.Name)
		}
	}
	if len(dead) > 0 {
		next := "see `kubectl -n flux-system describe pods`"
		if len(e.down) > 0 {
			next = "pods leave a node five minutes after it goes down; after that, " + next
		}
		e.fail(FluxController, fluxspec.Namespace, "Flux has no running "+finding.Some(dead)+", so what it reports may be out of date", next)
	}
	e.source()
	e.tiers()
	e.overrides()
}

func (e *evaluation) source() {
	switch source := e.Cluster.Source; {
	case source == nil:
	case len(source) == 0:
		e.fail(GitSource, "git.url", "Flux has no git source", reapply("flux-source"))
	case source[0].Spec.Suspend:
		e.warn(GitSource, "git.url", "the git source is suspended, so no commit arrives", "run `flux resume source git "+fluxspec.SourceName+"`")
	case source[0].Ready().Status == "False":
		e.fail(GitSource, "git.url", "Flux cannot fetch the branch: "+plan.Excerpt(source[0].Ready().Message),
			"check that the git server is up, then git.url, git.branch, git.knownHosts and the credentials")
	}
}
