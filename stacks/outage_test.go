package stacks_test

import (
	"testing"

	"coldstart/components/mocks"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestServersThatAreDownAreRolledFirst(t *testing.T) {
	serving, down, silent := func(*machine) {}, func(m *machine) { m.broken = true }, func(m *machine) { m.off = true }
	alone := func(m *machine) { m.lingers = true }
	for name, c := range map[string]struct {
		s1, s2, s3 func(*machine)
		order      []string
		together   bool
	}{
		"one goes before the others":             {serving, serving, down, []string{"s3/ready", "s1/drain", "s1/ready", "s2/drain"}, false},
		"two take turns while one serves":        {alone, down, down, []string{"s2/ready", "s3/drain", "s3/ready", "s1/drain"}, false},
		"all go together, once each has said so": {down, down, down, []string{"s3/drain", "s1/restart", "s1/k3s", "vip-answers"}, true},
		"a majority goes together":               {silent, down, down, []string{"s3/drain", "s2/restart", "s2/ready", "s1/drain"}, true},
		"a minority is no outage":                {silent, down, silent, []string{"s2/ready", "s1/drain"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOwner(t, 1)
			corrected := o.file.config().with("k3s", "{serverConfig: {debug: true}}")
			c.s1(o.named("s1"))
			c.s2(o.named("s2"))
			c.s3(o.named("s3"))
			got, err := o.register(o.world, o.state, corrected, flags{})
			require.NoError(t, err)
			inOrder(t, got, c.order...)
			assert.Equal(t, c.together, got.Get(at("s2/drain")).Var("OUTAGE") == "true")
			assert.Equal(t, c.together, !got.DependsOn(at("s3/k3s"), at("s2/k3s")) && !got.DependsOn(at("s2/k3s"), at("s3/k3s")))
			assert.Equal(t, "false", got.Get(at("s1/k3s")).Var("MAY_FOUND"))
			next, err := attempt(mocks.Options{After: got}, o.settings(corrected))
			require.NoError(t, err)
			assert.Empty(t, next.Changed(), "the next preview")
		})
	}
}

func TestNoMinorUpgradeBeginsWhileNoSnapshotCanBeTaken(t *testing.T) {
	o := newOwner(t, 1)
	for _, m := range o.voters() {
		m.broken = true
	}
	o.file.k3s = 2
	assert.ErrorContains(t, o.update(flags{}), "Stay on v1.34 until")
	o.file.k3s = 1
	_, err := o.register(o.world, o.state, o.file.config(), flags{})
	assert.NoError(t, err, "a patch release may be the repair")
}
