package stacks_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/mocks"
)

func vpn(node, address string) config {
	return small.with("platform", "{domain: lab.test, vpn: {node: "+node+", address: "+address+"}}")
}

func TestTheVPNAddressIsThereBeforeItsNodeJoinsAndAgainOnANewMachine(t *testing.T) {
	first := up(t, nil, vpn("w1", "10.9.0.99"))
	assert.Equal(t, "10.9.0.99", first.Get(at("w1/vpn-address")).Var("ADDRESS"))
	inOrder(t, first, "w1/baseline", "w1/vpn-address", "w1/k3s", "flux-vars")
	assert.Empty(t, up(t, first, vpn("w1", "10.9.0.99")).Changed())

	replaced := up(t, first, vpn("w1", "10.9.0.99").with("workers", list(worker(1, "generation: 2"), worker(2))))
	assert.Contains(t, changed(replaced, "w1/"), "vpn-address")
	inOrder(t, replaced, "w1/baseline", "w1/vpn-address", "w1/k3s")
}

func TestTheVPNAddressLeavesOneNodeBeforeAnotherGetsIt(t *testing.T) {
	moved := up(t, up(t, nil, vpn("w1", "10.9.0.99")), vpn("s2", "10.9.0.99"))
	assert.Equal(t, []string{"vpn-address"}, changed(moved, "w1/"))
	assert.Equal(t, []string{"vpn-address"}, changed(moved, "s2/"))
	assert.Empty(t, moved.Get(at("w1/vpn-address")).Var("ADDRESS"))
	inOrder(t, moved, "w1/vpn-address", "s2/vpn-address", "flux-vars")

	off := up(t, moved, small)
	assert.Empty(t, off.Get(at("s2/vpn-address")).Var("ADDRESS"))
	assert.Equal(t, []string{"vpn-address"}, changed(off, "s2/"))
	assert.Empty(t, changed(off, "w1/"))
}

func TestATunnelsOwnAddressIsLeftToIt(t *testing.T) {
	assert.False(t, up(t, nil, vpn("w1", "10.8.0.2")).Has(at("w1/vpn-address")))
}

func TestAChangedReservationRestartsOneNodeAtATimeAndThePlanSaysSo(t *testing.T) {
	first := up(t, nil, small)
	assert.Contains(t, first.Get(at("s1/k3s")).Var("CONFIG"), "system-reserved=memory=1536Mi")
	assert.Contains(t, first.Get(at("w1/k3s")).Var("CONFIG"), "system-reserved=memory=512Mi")

	got := up(t, first, small.with("nodeDefaults", "{reservedMemory: 1GB}"))
	assert.Contains(t, got.Get(at("s1/k3s")).Var("CONFIG"), "system-reserved=memory=1024Mi")
	assert.ElementsMatch(t, []string{"drain", "k3s", "ready"}, changed(got, "s2/"))
	inOrder(t, got, "s1/ready", "s2/drain", "s2/ready", "s3/drain", "s3/ready", "w1/drain", "w1/ready", "w2/drain")
	assert.Contains(t, got.Log, "restart 3 servers, one at a time (s1, s2, s3): memory reserved for the system 1536 → 1024 MB")
}

func TestAStackThatDoesNotFitIsNotBuiltButCanAlwaysBeRepaired(t *testing.T) {
	for rule, edit := range map[string][]string{
		"capacity":           {"platform", "{domain: lab.test, monitoring: {metricsSize: 900GB}}"},
		"unworkable-setting": {"etcd", `{snapshotSchedule: "0 25 * * *"}`},
	} {
		unfit := small.with(edit...)
		_, err := attempt(mocks.Options{}, unfit.settings(t))
		require.ErrorContains(t, err, "ignore: [{rule: "+rule)
		up(t, nil, unfit.with("recovery", "{holdApps: true}"))

		built := up(t, nil, unfit.with("check", "{ignore: [{rule: "+rule+"}]}"))
		assert.Contains(t, up(t, built, unfit).Log, "["+rule+"]")
	}
}

func TestTaintsThatWouldStopARunningClusterAreRefusedExceptInARepair(t *testing.T) {
	built, tainted := up(t, nil, small), small.with("nodeDefaults", "{taints: [mine:NoSchedule]}")
	_, err := attempt(mocks.Options{After: built}, tainted.settings(t))
	require.ErrorContains(t, err, "every node has a taint")
	up(t, built, tainted.with("workers", list(worker(1, "generation: 2"), worker(2))))
}
