package stacks_test

import (
	"crypto/ed25519"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"

	"coldstart/components/mocks"
	"coldstart/internal/settings"
)

var smallNodes = []string{"s1", "s2", "s3", "w1", "w2"}

func osGeneration(n int) config { return small.with("os", fmt.Sprintf("{generation: %d}", n)) }

func TestAnOSUpgradeTakesOneDrainedNodeAtATime(t *testing.T) {
	first := up(t, nil, small)
	assert.Empty(t, up(t, first, osGeneration(1)).Changed())

	raised := up(t, first, osGeneration(2))
	var order []string
	for _, n := range smallNodes {
		order = append(order, n+"/drain", n+"/os-upgrade", n+"/back-from-reboot", n+"/k3s", n+"/ready")
		assert.NotContains(t, changed(raised, n+"/"), "vm")
	}
	inOrder(t, raised, order...)
	assert.Contains(t, raised.Log, "restart 3 servers, one at a time (s1, s2, s3): OS generation 2 upgrades the packages")

	for _, same := range []config{osGeneration(2), small} {
		again := up(t, raised, same)
		assert.Empty(t, again.Changed())
		assert.Equal(t, raised.Names(), again.Names())
		assert.Contains(t, again.Log, "no node is added, restarted or removed")
	}
}

func TestNoSequenceOfOSGenerationsUpgradesANodeThatIsNotDrained(t *testing.T) {
	random, state := rand.New(rand.NewPCG(1, 2)), up(t, nil, small)
	for range 25 {
		got := up(t, state, osGeneration(1+random.IntN(5)))
		var due []string
		for _, n := range smallNodes {
			steps := changed(got, n+"/")
			if slices.Contains(steps, "os-upgrade") {
				require.Subset(t, steps, []string{"drain", "back-from-reboot", "ready"}, n)
				due = append(due, n+"/os-upgrade", n+"/back-from-reboot")
			}
		}
		if len(due) > 0 {
			got = got.FailedAt(at(due[random.IntN(len(due))]), state)
		}
		state = got
	}
}

func TestSettingTheOSGenerationBackGetsPastANodeWhoseAptFails(t *testing.T) {
	first := up(t, nil, small)
	undone := up(t, up(t, first, osGeneration(2)).FailedAt(at("s2/os-upgrade"), first), small)
	assert.False(t, undone.Has(at("s2/os-upgrade")))
	assert.Contains(t, changed(undone, "s2/"), "ready")
	assert.Empty(t, slices.Concat(changed(undone, "s1/"), changed(undone, "s3/")))
}

func TestTheOwnersKeysChangeNothingElse(t *testing.T) {
	key, err := ssh.NewPublicKey(ed25519.PublicKey(make([]byte, ed25519.PublicKeySize)))
	require.NoError(t, err)
	line := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
	var steps []string
	for _, n := range smallNodes {
		steps = append(steps, at(n+"/ssh-keys"))
	}

	added := up(t, up(t, nil, small), small.with("ssh", "{authorizedKeys: ['"+line+" me']}"))
	assert.Equal(t, steps, added.Changed())
	assert.Equal(t, line, added.Get(at("w1/ssh-keys")).Var("KEYS"))
	inOrder(t, added, "w2/baseline", "w2/ssh-keys", "s1/drain")

	revoked := up(t, added, small)
	assert.Equal(t, steps, revoked.Changed())
	assert.Empty(t, revoked.Get(at("w1/ssh-keys")).Var("KEYS"))
	assert.Empty(t, up(t, revoked, small).Changed())
}

func TestK3sOptionsAreAddedToOursAndRestartOnlyTheirNodes(t *testing.T) {
	const everywhere = "nodeConfig: {kubelet-arg: [max-pods=200], debug: true}"
	first := up(t, nil, small.with("k3s", "{"+everywhere+"}"))
	edited := small.with("k3s", "{"+everywhere+`, serverConfig: {kube-apiserver-arg: ["a=it's $(b): #c", d=e], tls-san: api.test, disable: metrics-server, etcd-arg: f=g}}`)
	got := up(t, first, edited)
	written := func(node string) (keys map[string]any) {
		require.NoError(t, yaml.Unmarshal([]byte(got.Get(at(node+"/k3s")).Var("CONFIG")), &keys))
		return keys
	}
	assert.Equal(t, []any{"system-reserved=memory=512Mi", "max-pods=200"}, written("w1")["kubelet-arg"])
	assert.NotContains(t, written("w1"), "kube-apiserver-arg")
	assert.Equal(t, "true", written("s1")["debug"])
	assert.Equal(t, []any{"a=it's $(b): #c", "d=e"}, written("s1")["kube-apiserver-arg"])
	for list, want := range map[string][]any{"tls-san": {"10.9.0.9", "api.test"}, "disable": {"traefik", "metrics-server"}, "etcd-arg": {"election-timeout=2000", "f=g"}} {
		assert.Subset(t, written("s1")[list], want)
	}
	assert.Equal(t, "true", got.Get(at("s1/k3s")).Var("HAS_OPTIONS"))

	assert.Contains(t, got.Changed(), at("snapshot"))
	assert.Empty(t, changed(got, "w"))
	assert.Contains(t, got.Log, "restart 3 servers, one at a time (s1, s2, s3): k3s's configuration changes")
	assert.NotContains(t, got.Log, "worker")
	assert.Contains(t, up(t, got, edited).Log, "no node is added, restarted or removed")
}

func TestRegistryCredentialsReachEveryNodeAndStaySecret(t *testing.T) {
	state := up(t, nil, small)
	assert.Equal(t, "mirrors: {}\n", state.Get(at("s1/k3s")).Var("REGISTRIES"))
	for _, password := range []string{marker + " #1", marker + " #2"} {
		s := small.settings(t)
		s.RegistryCredentials = settings.NewSecret("ghcr.io me " + password)
		got, err := attempt(mocks.Options{After: state}, s)
		require.NoError(t, err)
		for _, n := range smallNodes {
			assert.Contains(t, changed(got, n+"/"), "k3s")
			assert.YAMLEq(t, `{mirrors: {}, configs: {ghcr.io: {auth: {username: me, password: "`+password+`"}}}}`, got.Get(at(n+"/k3s")).Var("REGISTRIES"))
		}
		for _, name := range got.Names() {
			assert.NotContains(t, got.Get(name).PlainText(), marker, name)
		}
		assert.Contains(t, got.Log, "restart 2 workers")
		state = got
	}
}

func TestEveryNodeHasItsBaselineBeforeItIsDrained(t *testing.T) {
	got := up(t, up(t, nil, small), small.with("k3s", "{nodeConfig: {protect-kernel-defaults: true}}"))
	for _, n := range smallNodes {
		inOrder(t, got, n+"/baseline", n+"/drain")
		assert.Contains(t, got.Get(at(n+"/baseline")).Input("triggers"), "revision=2", "or a node that exists would not get the kubelet's kernel settings")
	}
}

func TestSwitchingOffDailyUpgradesRestartsNothing(t *testing.T) {
	got := up(t, up(t, nil, small), small.with("os", "{unattendedUpgrades: false}"))
	for _, n := range smallNodes {
		assert.Equal(t, []string{"baseline"}, changed(got, n+"/"))
		assert.Equal(t, "true", got.Get(at(n+"/baseline")).Var("HOLD_UPGRADES"))
	}
}
