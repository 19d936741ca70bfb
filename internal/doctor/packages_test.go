package doctor

import (
	"testing"

	"coldstart/internal/observe"
)

func TestPackages(t *testing.T) {
	having := func(p observe.Packages, names ...string) func(*Facts) {
		return func(f *Facts) {
			for _, name := range names {
				f.Packages[name] = p
			}
		}
	}
	examine(t, healthy, []scenario{
		{"fresh lists with nothing pending", having(observe.Packages{Listed: now.Add(-day)}, "a"), nil, nil},
		{"updates are one finding", having(observe.Packages{Security: []string{"openssl", "libc6"}}, "a", "w"), one("warning security-updates os.generation"),
			[]string{"2 pending security updates on a, w: libc6, openssl", "set os.generation to 2"}},
		{"the advice is above any generation that a node has had", func(f *Facts) {
			having(observe.Packages{Reboot: "a package asks for it", Listed: now}, "b")(f)
			history := f.State.Cluster.Nodes["c"]
			history.OS = 4
			f.State.Cluster.Nodes["c"] = history
		}, one("warning reboot-pending os.generation"), []string{"b (a package asks for it)", "set os.generation to 5"}},
		{"old lists prove nothing", having(observe.Packages{Listed: now.Add(-31 * day)}, "c"), one("unknown security-updates os.generation"), one("old on c")},
		{"nor does a silent apt", having(observe.Packages{Err: errSilent}, "c"), one("unknown security-updates c"), one("no answer")},
	})
}
