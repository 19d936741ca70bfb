package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"coldstart/components/record"
	"coldstart/internal/settings"
)

func TestAK3sThatCiliumIsNotTestedWith(t *testing.T) {
	defaults := settings.DefaultVersions()
	assert.Contains(t, ciliumTests, version(defaults.Cilium).minor(), "the default Cilium needs its row")
	for name, c := range map[string]struct {
		k3s, cilium, runs           string
		allowed, restoring, refused bool
	}{
		"the defaults":                {k3s: defaults.K3s, cilium: defaults.Cilium},
		"a new cluster, too new":      {k3s: "v1.37.2+k3s1", cilium: "1.20.5", refused: true},
		"a new cluster, too old":      {k3s: "v1.32.2+k3s1", cilium: "1.20.5", refused: true},
		"an upgrade out of the range": {k3s: "v1.36.2+k3s1", cilium: "1.19.3", runs: "v1.35.1+k3s1", refused: true},
		"an upgrade further out":      {k3s: "v1.38.0+k3s1", cilium: "1.20.5", runs: "v1.37.1+k3s1", refused: true},
		"on purpose":                  {k3s: "v1.37.2+k3s1", cilium: "1.20.5", allowed: true},
		"a patch of what runs":        {k3s: "v1.37.2+k3s1", cilium: "1.20.5", runs: "v1.37.1+k3s1"},
		"a step towards the range":    {k3s: "v1.32.2+k3s1", cilium: "1.20.5", runs: "v1.31.1+k3s1"},
		"a restore":                   {k3s: "v1.37.2+k3s1", cilium: "1.20.5", restoring: true},
		"a later Cilium":              {k3s: "v1.37.2+k3s1", cilium: "1.99.0"},
	} {
		s := &settings.Settings{Versions: settings.Versions{K3s: c.k3s, Cilium: c.cilium}, K3s: settings.K3s{AllowUntested: c.allowed}}
		history := record.History{Nodes: map[string]record.NodeHistory{"s1": {Attempted: c.runs}}}
		if c.restoring {
			history = history.Restoring(record.Restore{})
		}
		err := Make(Input{Settings: s, State: State{Cluster: history}}).Err()
		if c.refused {
			assert.Regexp(t, `\nversions.k3s: .* Choose a k3s .* k3s.allowUntested`, err, name)
		} else {
			assert.NoError(t, err, name)
		}
	}
}

func TestVersionsMoveInStepsFromWhatTheClusterRuns(t *testing.T) {
	longhorn := func(v string) func(*cluster) { return func(c *cluster) { c.Settings.Versions.Longhorn = v } }
	cilium := func(v string) func(*cluster) { return func(c *cluster) { c.Settings.Versions.Cilium = v } }
	// An old kit has brought back a state that is two minor versions behind.
	oldKit := func(k3s string) func(*cluster) {
		return func(c *cluster) {
			for name, n := range c.State.Cluster.Nodes {
				n.Version, n.Attempted = "v1.33.1+k3s1", "v1.33.1+k3s1"
				c.State.Cluster.Nodes[name] = n
			}
			c.Settings.Versions.K3s = k3s
		}
	}
	mistyped := func(c *cluster) { c.State.Cluster.Past["c/flux-vars"].Data["LONGHORN_VERSION"] = "1.12.99" }
	judge(t, Make, []verdict{
		{"Longhorn's next minor", longhorn("1.13.0"), ""},
		{"Longhorn skips one", longhorn("1.14.0"), "Upgrade to 1.13 first"},
		{"Longhorn goes down", longhorn("1.12.0"), "is a downgrade"},
		{"Cilium skips one", cilium("1.22.0"), "Upgrade to 1.21 first"},
		{"Cilium goes back one", cilium("1.19.0"), ""},
		{"Cilium goes back two", cilium("1.18.0"), "Go back to 1.19 first"},
		{"a version that never ran is taken back", func(c *cluster) {
			mistyped(c)
			c.report(func(r *Report) { r.Charts = map[string]string{"longhorn-system/longhorn": "1.12.1"} }, "s1", "s2", "s3")
		}, ""},
		{"a preview cannot know that", func(c *cluster) { mistyped(c); c.Facts = nil }, "--skip-preview"},
		{"k3s as the nodes run it", oldKit("v1.35.4+k3s1"), ""},
		{"k3s one step from state, and below the nodes", oldKit("v1.34.1+k3s1"), "below the v1.35.4+k3s1"},
		{"k3s as state has it", oldKit("v1.33.1+k3s1"), "below the v1.35.4+k3s1"},
	})
}
