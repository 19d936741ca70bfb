package stacks_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/mocks"
)

// metal is an existing machine at the address that server or worker would give that number.
func metal(name string, n int, more ...string) string {
	return "{" + strings.Join(append([]string{fmt.Sprintf("name: %s, address: 10.9.0.%d, existing: true", name, 10+n)}, more...), ", ") + "}"
}

var mixed = lean.with("servers", list(server(1), server(2), metal("s3", 3)), "workers", list(metal("nuc", 11, "ssh: {host: router.test, port: 2211}")))

// withMetal is a stack that has been built from mixed, but for the port forward.
func withMetal(t *testing.T) (*stack, config) {
	s, c := newStack(t, 1), mixed.with("workers", list(metal("nuc", 11)))
	s.machines = []*machine{{name: "s3", address: "10.9.0.13"}, {name: "nuc", address: "10.9.0.21"}}
	require.NoError(t, s.up(c, flags{}))
	return s, c
}

func TestAStackOfExistingMachinesNeedsNoProxmox(t *testing.T) {
	bare := lean.with("proxmox", "{}", "servers", list(metal("s1", 1)), "workers", list(metal("nuc", 11)))
	first := up(t, nil, bare)
	for _, name := range first.Names() {
		assert.NotContains(t, first.Get(name).Type, "proxmox", name)
	}
	inOrder(t, first, "preflight", "nuc/first-boot", "nuc/identity", "nuc/baseline", "nuc/k3s")
	assert.Equal(t, "true", first.Get(at("nuc/baseline")).Var("EXISTING"))
	assert.True(t, slices.ContainsFunc(first.Components, func(c *mocks.Resource) bool { return strings.HasPrefix(c.Name, at("nuc keeps k3s")) }),
		"a destroy prints only names, so one must say what stays")

	again := up(t, first, bare)
	assert.Empty(t, again.Changed())
	assert.Contains(t, again.Log, "no node is added, restarted or removed")
	assert.Empty(t, up(t, first, bare.with("nodeDefaults", "{cores: 16, memory: 64GB, guestAgent: true}")).Changed(), "these only describe a machine")

	upgraded := up(t, first, bare.with("versions", "{k3s: v1.36.99+k3s1}"))
	assert.Equal(t, []string{"download", "drain", "k3s", "ready"}, changed(upgraded, "nuc/"))
}

func TestARemovedMachineIsStoppedOnceItHasLeft(t *testing.T) {
	first, without := up(t, nil, mixed), mixed.with("workers", "[]", "remove", "[nuc]")
	removed := up(t, first, without)
	inOrder(t, removed, "nuc/retire-after-joins", "nuc/departed", "nuc/stop")
	stop := removed.Get(at("nuc/stop"))
	assert.Equal(t, []any{"router.test", 2211.0, "ssh-ed25519 key-of-" + at("nuc/first-boot")},
		[]any{stop.Input("connection.host"), stop.Input("connection.port"), stop.Input("connection.hostKey")})
	assert.Contains(t, removed.Log, "(nuc): the machine stays")
	again := up(t, removed, without)
	assert.Empty(t, again.Changed())
	assert.Equal(t, removed.Names(), again.Names())

	s, _ := withMetal(t)
	_, _, err := s.planRestore(without)
	assert.ErrorContains(t, err, "nuc still runs, and the restore would not stop it")

	s.named("nuc").off = true
	require.NoError(t, s.up(without, flags{}))
	assert.False(t, s.last.Has(at("nuc/stop")), "a dead machine would block its own removal")
	assert.Contains(t, s.last.Log, "nuc does not answer, so k3s cannot be stopped")
}

func TestAReinstalledMachineLeavesBeforeItJoins(t *testing.T) {
	raised := mixed.with("servers", list(server(1), server(2), metal("s3", 3, "generation: 2")))
	got := up(t, up(t, nil, mixed), raised)
	inOrder(t, got, "s3/retire-before-joins", "s3/first-boot", "s3/identity", "s3/baseline", "s3/k3s")
	assert.Subset(t, changed(got, "s3/"), []string{"first-boot", "baseline", "download", "k3s"})
	assert.Nil(t, got.Get(at("s3/first-boot")).Input("connection.hostKey"), "it has a new one")
	assert.Empty(t, up(t, got, raised).Changed())
}

func TestEditsOfExistingMachinesThatAreRefused(t *testing.T) {
	s, _ := withMetal(t)
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDtqJ7zOtqQtYqOo0CpvDXNlMhV3HeJDpjrASKGLWdop"
	s.machines = append(s.machines, &machine{name: "blank", address: "10.9.0.22"}, &machine{address: "10.9.0.23", version: "v1.30.0"}, &machine{address: "10.9.0.24", keyRejected: true})
	adding := func(name string, n int) config { return mixed.with("workers", list(metal("nuc", 11), metal(name, n))) }
	for refusal, edited := range map[string]config{
		"servers[1].existing: s2 is a VM that this stack made":    mixed.with("servers", list(server(1), metal("s2", 2, "generation: 2"), metal("s3", 3))),
		"servers[2].existing: s3 is an existing machine":          mixed.with("servers", list(server(1), server(2), server(3, "generation: 2"))),
		"workers[0].address: nuc cannot change":                   mixed.with("workers", list(metal("nuc", 12, "generation: 2"))),
		"workers[0].disks[0]: nuc cannot change from disk data":   mixed.with("workers", list(metal("nuc", 11, "disks: []"))),
		"workers[0].hostKey: is not the key that nuc showed":      mixed.with("workers", list(metal("nuc", 11, "hostKey: "+key))),
		"workers[0].address: 10.9.0.21 still belongs to nuc":      mixed.with("workers", list(worker(1)), "remove", "[nuc]"),
		"so it would be taken out of the cluster":                 mixed.with("workers", "[]"),
		"proxmox.endpoint: is missing, and the stack still has":   mixed.with("proxmox", "{}", "servers", list(metal("s3", 3)), "remove", "[s1, s2]"),
		"workers[0].generation: 2 is above the 1 that nuc has":    mixed.with("workers", list(metal("nuc", 11, "generation: 2"))),
		"workers[1]: used already has k3s. Uninstall it":          adding("used", 13),
		"echo " + keys.owner.Public + " >>~/.ssh/authorized_keys": adding("locked", 14),
	} {
		assert.ErrorContains(t, s.up(edited, flags{}), refusal)
		assert.Empty(t, s.last.Names(), refusal)
	}
	assert.NoError(t, s.up(adding("blank", 12), flags{}), "a member's own k3s is no obstacle")
}
