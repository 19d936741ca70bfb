// Package fit tells whether a stack can work on the nodes that it lists, with the
// versions that it pins, and in the network that it describes.
package fit

import (
	"fmt"
	"slices"
	"sort"

	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
	"coldstart/internal/settings"
)

const (
	mib = 1 << 20
	gib = 1 << 30
)

type stack struct {
	*settings.Settings
	objects  []tree.Placed
	releases []*tree.Release
	findings finding.List
}

// Check judges a stack's settings against what its tiers apply.
func Check(t *tree.Tree, s *settings.Settings) finding.List {
	c := &stack{Settings: s, releases: t.Releases()}
	for _, tier := range t.Tiers {
		for _, o := range tier.Objects {
			c.objects = append(c.objects, tree.Placed{Object: o, Tier: tier})
		}
	}
	if c.checkTaints() {
		c.checkRequests()
	}
	c.checkDisks()
	c.checkVersions()
	c.checkDomain()
	c.checkOutsideServers()
	c.checkSchedule()
	return c.findings
}

// report adds a finding about the setting that must change.
func (c *stack) report(rule finding.Rule, severity finding.Severity, key, format string, args ...any) {
	c.findings = append(c.findings, finding.Finding{
		Rule: rule, Severity: severity, Object: key, File: settings.FileName(c.Stack), Message: key + ": " + fmt.Sprintf(format, args...),
	})
}

func (c *stack) ofType(objectType string) []tree.Placed {
	return slices.DeleteFunc(slices.Clone(c.objects), func(o tree.Placed) bool { return o.Type() != objectType })
}

// withoutLargest returns the nodes that are left when the worst one to lose is down, and its
// name. The name is empty for a stack that is not highly available, or has only one such node.
func (c *stack) withoutLargest(nodes []settings.Node, size func(settings.Node) float64) (left []settings.Node, down string) {
	largest, useful := 0, 0
	for i, n := range nodes {
		if size(n) > 0 {
			useful++
		}
		if size(n) > size(nodes[largest]) {
			largest = i
		}
	}
	if len(c.Servers) < 3 || useful < 2 {
		return nodes, ""
	}
	return slices.Delete(slices.Clone(nodes), largest, largest+1), nodes[largest].Name
}

// least returns the smallest size that is enough, or 0 if none is that a machine could have.
func least(enough func(size int) bool) int {
	const limit = 1 << 20
	return sort.Search(limit, enough) % limit
}
