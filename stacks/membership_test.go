package stacks_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/mocks"
	"coldstart/internal/plan"
	"coldstart/internal/settings"
)

func TestShrinkingRegrowingAndBackingOutKeepsQuorum(t *testing.T) {
	o := newOwner(t, 1)
	o.file.drop("s2")
	o.file.drop("s3")
	require.NoError(t, o.update(fault{}))
	shrunk := o.file.clone()
	o.file.add("s2")
	o.file.add("s3")
	require.Error(t, o.update(fault{at: at("s3/k3s")}))
	_, err := o.register(o.file.config())
	require.NoError(t, err, "the new s2 was taken for the one that left")

	o.file = shrunk
	require.NoError(t, o.update(fault{}))
	assert.Len(t, o.guests, 2)
}

func TestUndoingHalfARemoval(t *testing.T) {
	for name, f := range map[string]fault{
		"that was recorded":     {at: at("s3/retire-after-joins")},
		"that was not recorded": {at: at("s2/departed")},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOwner(t, 1)
			whole := o.file.clone()
			o.file.drop("s2")
			o.file.drop("s3")
			require.Error(t, o.update(f))
			o.file = whole
			require.ErrorContains(t, o.update(fault{}), "s2 has already been taken out")
			o.file.nodes["s2"] = 2
			require.NoError(t, o.update(fault{}))
			assert.Contains(t, o.last.Changed(), at("s3/reinstate"))
		})
	}
}

func TestWithTheFirstServerOffOnlyWhatConcernsItIsRefused(t *testing.T) {
	o := newOwner(t, 1)
	o.guests["s1"].off, o.file.waits = true, true
	o.file.bumped++
	o.file.add("w2")
	require.NoError(t, o.update(fault{}))
	assert.Contains(t, o.last.Changed(), at("tiers/platform/wait"))

	o.file.bumped++
	o.file.drop("w2")
	require.NoError(t, o.update(fault{}))

	err := o.up(o.file.config().with("etcd", "{snapshotRetention: 3}"), fault{})
	assert.ErrorContains(t, err, "s1 does not answer over SSH")
}

func TestARetriedRolloutAsksEtcdAgain(t *testing.T) {
	o := newOwner(t, 1)
	o.file.memory++
	require.Error(t, o.update(fault{at: at("s1/restart")}))
	o.guests["s3"].off = true
	require.ErrorContains(t, o.update(fault{}), "s1/drain: stopping it could lose quorum")
	o.settle()
}

func TestAnUpdateThatContinuesPastAFailedDepartureEndsBeforeItsDeletions(t *testing.T) {
	o := mocks.Options{After: up(t, nil, small), Skip: []string{at("w2/retire-after-joins")}}
	_, err := attempt(o, small.with("workers", "[]", "remove", "[w1, w2]").settings(t))
	assert.ErrorContains(t, err, "w2 has not left the cluster")
}

func TestABrokenAppHoldsUpNoRemoval(t *testing.T) {
	o := newOwner(t, 1)
	o.file.waits = true
	require.NoError(t, o.update(fault{}))
	broken := fault{at: at("tiers/apps-wave-0/wait")}
	o.file.bumped++
	require.Error(t, o.update(broken))
	o.file.drop("w1")
	require.NoError(t, o.update(broken))
	assert.Nil(t, o.guests["w1"])
	assert.Error(t, o.update(broken), "the next update waits for the tiers again")
}

func TestAMigratedVMIsFollowed(t *testing.T) {
	o := newOwner(t, 1)
	moved := o.guests["s2"]
	moved.host = "pve2"
	require.NoError(t, o.update(fault{}))
	assert.Contains(t, o.last.Log, "s2 has been migrated from pve to pve2")

	edited := o.file.config().with("servers", list(server(1), server(2, "host: pve2"), server(3)))
	require.ErrorContains(t, o.up(edited, fault{}), "run pulumi refresh")
	o.file.memory++
	require.ErrorContains(t, o.update(fault{}), "Run pulumi refresh first")
	o.refresh()
	require.NoError(t, o.update(fault{}))
	require.NoError(t, o.up(edited, fault{}))
	assert.Same(t, moved, o.guests["s2"])
}

func TestLiveRefusals(t *testing.T) {
	for want, breakIt := range map[string]func(*owner){
		"coldstart rotate ssh":                  func(o *owner) { o.keyRejected = true },
		"s2 and w1 are all running":             func(o *owner) { o.file.nodes["s2"], o.file.nodes["w1"] = 2, 2 },
		`112 is already in use by "nas" on off`: func(o *owner) { o.file.add("w2"); o.guests["nas"] = &guest{name: "nas", host: "off", id: 112} },
		`VM 111 is called "nas"`:                func(o *owner) { o.guests["w1"].name = "nas" },
		"restart k3s-agent":                     func(o *owner) { o.guests["w1"].node = false },
		"10.9.0.22 is already in use":           func(o *owner) { o.file.add("w2"); o.guests["nas"] = &guest{address: "10.9.0.22"} },
	} {
		o := newOwner(t, 1)
		breakIt(o)
		assert.ErrorContains(t, o.update(fault{}), want)
	}
}

func TestAProtectedServerThatLeftByHandCanBeUnprotectedAndReplaced(t *testing.T) {
	o := newOwner(t, 1)
	protected := o.file.config().with("nodeDefaults", "{memory: 16GB, protect: true}")
	require.NoError(t, o.up(protected, fault{}))
	require.NoError(t, o.retire(o.guests["s2"], nil, false, false))
	require.ErrorContains(t, o.up(protected, fault{}), "s2 has already been taken out")
	require.NoError(t, o.up(o.file.config(), fault{}))
	o.settle()
}

func TestATierMayBeNamedLikeANodesRecord(t *testing.T) {
	state := up(t, nil, small)
	for _, name := range []string{"identity", "vm", "drain", "departure"} {
		tier := *state.Get(at("tiers/platform"))
		tier.Name = at("tiers/" + name)
		state = state.With(&tier)
	}
	assert.Empty(t, up(t, state, small).Changed())
}

func TestDeparturesThatFormatOnePrintedAreAskedOfTheCluster(t *testing.T) {
	o := newOwner(t, 1)
	o.state = o.state.With(&mocks.Resource{
		Type: "command:remote:Command", Name: at("retire-after-joins"),
		Outputs: resource.PropertyMap{"stdout": resource.NewProperty("s2 1\ns3 1")},
	})
	require.NoError(t, o.retire(o.guests["s3"], nil, false, false))
	err := o.update(fault{})
	require.ErrorContains(t, err, "s3 has already been taken out")
	assert.NotContains(t, err.Error(), "s2")
	o.settle()
}

func TestThePreviewOpensWithThePlan(t *testing.T) {
	first := up(t, nil, small)
	for want, edit := range map[string]config{
		"no node is added, restarted or removed": small,
		"restart 3 servers, one at a time (s1, s2, s3): memory 8 → 32 GB\n  - restart 2 workers, one at a time (w1, w2): memory 8 → 32 GB\n" +
			"  - no VM is replaced, no data is lost": small.with("nodeDefaults", "{memory: 32GB}"),
		"restart 3 servers, one at a time (s1, s2, s3): k3s's configuration changes (its options, registries, etcd snapshots or DNS)\n" +
			"  - no VM": small.with("etcd", "{s3: {bucket: snapshots}}"),
		"restart 3 servers, one at a time (s1, s2, s3): k3s v1.36.4+k3s1 → v1.36.5+k3s1": version("v1.36.5+k3s1"),
		"add 1 worker (w3)\n  - no VM is replaced":                                       small.with("workers", workers(3)),
		"replace 1 worker (w2): each gets a blank VM":                                    small.with("workers", list(worker(1), worker(2, "generation: 2"))),
		"remove 1 worker (w2): the old VM and its disks are deleted once":                small.with("workers", workers(1), "remove", "[w2]"),
	} {
		got := up(t, first, edit)
		assert.Contains(t, got.Log, "Plan for stack test:\n  - "+want)
		assert.Contains(t, up(t, got, edit).Log, "no node is added", "after: %s", want)
	}
}

func TestTheBucketKeepsEveryServersSnapshots(t *testing.T) {
	got := up(t, nil, small.with("etcd", "{snapshotRetention: 4, s3: {bucket: snapshots}}"))
	assert.Contains(t, got.Get(at("s1/k3s")).Var("CONFIG"), "etcd-s3-retention: 20\n")
}

func replaced(got *mocks.Record) []string {
	return slices.DeleteFunc(got.Changed(), func(name string) bool { return !got.Get(name).Replaced })
}

func TestStepsThatOnlyRunAgainAreUpdates(t *testing.T) {
	first := up(t, nil, small)
	got := up(t, first, small.with("workers", workers(3), "versions", "{k3s: v1.36.4+k3s1, longhorn: 1.12.2}"))
	assert.Subset(t, changed(got, ""), []string{"verify", "tiers/platform/wait"})
	assert.Empty(t, replaced(got))
}

// An update that fails leaves the old inputs in state, so undoing the edit would not run the step again.
func TestAFailedDrainRunsAgainThoughTheEditIsUndone(t *testing.T) {
	first := up(t, nil, small)
	failed := up(t, first, version("v1.36.5+k3s1")).FailedAt(at("s1/drain"), first)
	assert.Subset(t, changed(up(t, failed, small), "s1/"), []string{"drain", "ready"})
}

// failingCopy is live checks whose copy of the snapshots fails, and says what it was asked.
type failingCopy struct{ answers }

func (failingCopy) KeepSnapshots(_ context.Context, _ *settings.Settings, move plan.SnapshotMove) ([]string, error) {
	return nil, fmt.Errorf("%d to %d, first %s with %s", len(move.From), len(move.To), move.From[0].Name, move.From[0].HostKey)
}

func TestNoServerLeavesBeforeItsSnapshotsAreCopied(t *testing.T) {
	newStack(t, 0) // checks the manifests, once
	first, p := up(t, nil, lean), checked.program
	for want, edit := range map[string]config{
		"1 to 2": lean.with("servers", list(server(1), server(2, "generation: 2"), server(3))),
		"2 to 1": lean.with("servers", list(server(1)), "remove", "[s2, s3]"),
	} {
		assert.Contains(t, up(t, first, edit).Log, "first copy the named and before- snapshots of etcd from s2")
		p.Settings, p.Live = edit.settings(t), failingCopy{}
		_, err := mocks.Run(mocks.Options{After: first}, func(ctx *pulumi.Context) error {
			_, err := p.Deploy(ctx)
			return err
		})
		assert.ErrorContains(t, err, want+", first s2 with ssh-ed25519 key-of-"+at("s2/first-boot"))
	}
}
