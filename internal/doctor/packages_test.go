package doctor

import (
	"testing"

	"coldstart/internal/doctor/probe"
)

func TestPackages(t *testing.T) {
	having := func(p probe.Packages, names ...string) func(*probe.Facts) {
		return func(f *probe.Facts) {
			for _, name := range names {
				edit(f, name, func(n *probe.Node) { n.Packages = &p })
			}
		}
	}
	run(t, healthy, []scenario{
		{"fresh lists with nothing pending", having(probe.Packages{Listed: now.Add(-day)}, "a"), nil, nil},
		{"updates are one finding", having(probe.Packages{Security: []string{"openssl", "libc6"}}, "a", "w"), one("warning security-updates os.generation"),
			[]string{"2 pending security updates on a, w: libc6, openssl", "set os.generation to 2"}},
		{"the advice is above any generation that a node has had", func(f *probe.Facts) {
			having(probe.Packages{Reboot: "a package asks for it", Listed: now}, "b")(f)
			history := f.Memory.Cluster.Nodes["c"]
			history.OS = 4
			f.Memory.Cluster.Nodes["c"] = history
		}, one("warning reboot-pending os.generation"), []string{"b (a package asks for it)", "set os.generation to 5"}},
		{"old lists prove nothing", having(probe.Packages{Listed: now.Add(-31 * day)}, "c"), one("unknown security-updates os.generation"), one("old on c")},
		{"nor does a silent apt", having(probe.Packages{Err: errSilent}, "c"), one("unknown security-updates c"), one("no answer")},
	})
}
