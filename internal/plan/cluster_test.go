package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"coldstart/components/record"
	"coldstart/internal/settings"
)

func TestAK3sThatCiliumIsNotTestedWith(t *testing.T) {
	defaults := settings.DefaultVersions()
	assert.Contains(t, ciliumTests, parseRelease(defaults.Cilium).Minor, "the default Cilium needs its row")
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
		_, err := Judge(s, Memory{Cluster: history})
		if c.refused {
			assert.Regexp(t, `^versions.k3s: .* Choose a k3s .* k3s.allowUntested`, err, name)
		} else {
			assert.NoError(t, err, name)
		}
	}
}
