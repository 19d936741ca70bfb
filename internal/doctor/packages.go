package doctor

import (
	"fmt"
	"slices"
	"time"

	"coldstart/internal/finding"
	"coldstart/internal/plan"
)

// staleLists is the age at which apt's lists say little about security updates.
const staleLists = 30 * 24 * time.Hour

// packages reports the nodes that share a need together, since one edit serves them all.
func (e *evaluation) packages() {
	var behind, updates, rebooting, stale []string
	generation := e.s.OS.Generation
	for _, n := range e.s.Nodes() {
		generation = max(generation, e.State.Cluster.Nodes[n.Name].OS)
		p, asked := e.Packages[n.Name]
		if !asked || e.down[n.Name] {
			continue
		}
		if p.Reboot != "" {
			rebooting = append(rebooting, fmt.Sprintf("%s (%s)", n.Name, p.Reboot))
		}
		switch {
		case p.Err != nil:
			e.unsure(SecurityUpdates, n.Name, "apt could not be asked: "+plan.Excerpt(p.Err.Error()), "run `sudo apt-get -s upgrade` on "+n.Name)
		case len(p.Security) > 0:
			behind, updates = append(behind, n.Name), append(updates, p.Security...)
		case e.Now.Sub(p.Listed) > staleLists:
			stale = append(stale, n.Name)
		}
	}
	const key = "os.generation"
	next := fmt.Sprintf("set %s to %d and run `pulumi up`, which upgrades and reboots one drained node at a time", key, generation+1)
	if updates = slices.Compact(slices.Sorted(slices.Values(updates))); len(updates) > 0 {
		e.warn(SecurityUpdates, key, fmt.Sprintf("%s on %s: %s", finding.Count(len(updates), "pending security update"), finding.Some(behind), finding.Some(updates)), next)
	}
	if len(stale) > 0 {
		e.unsure(SecurityUpdates, key, "the package lists are over 30 days old on "+finding.Some(stale), "run `sudo apt-get update` there and ask again, or "+next)
	}
	if len(rebooting) > 0 {
		e.warn(RebootPending, key, "a reboot is pending on "+finding.Some(rebooting), next)
	}
}
