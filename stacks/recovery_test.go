package stacks_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/mocks"
	"coldstart/components/record"
)

// restoring runs the update that `coldstart restore etcd` does.
func restoring(t *testing.T, id string, before *mocks.Record, c config) *mocks.Record {
	t.Helper()
	t.Setenv(record.RestoreVariable, mustJSON(t, record.Restore{ID: id, File: "recovery_test.go", SHA256: "abc"}))
	defer t.Setenv(record.RestoreVariable, "")
	return up(t, before, c)
}

func restoreSteps(got *mocks.Record) []string {
	return slices.DeleteFunc(got.Names(), func(name string) bool { return !strings.Contains(name, "/restore-") })
}

func TestRestoringAfterLosingTwoProtectedServers(t *testing.T) {
	protected := small.with("nodeDefaults", "{protect: true}")
	built := up(t, nil, protected)
	require.Empty(t, restoreSteps(built))
	lost := built.Without(at("s1/vm"), at("s3/vm"))
	renewed := protected.with("servers", list(server(1, "generation: 2"), server(2), server(3, "generation: 2")))
	_, err := attempt(mocks.Options{After: lost}, renewed.settings(t))
	require.ErrorContains(t, err, "no majority", "an ordinary update")

	got := restoring(t, "first", lost, renewed)
	t.Run("nothing stops before the snapshot has arrived, and nothing starts before all has stopped", func(t *testing.T) {
		for _, n := range []string{"s1", "s2", "s3", "w1", "w2"} {
			inOrder(t, got, n+"/baseline", "restore-receive", "restore", n+"/restore-stop", n+"/restore-rebooted", "restore-reset", n+"/k3s", "restored")
		}
		inOrder(t, got, "s1/k3s", "s1/restore-nodes", "s1/ready", "s2/k3s", "s3/k3s", "w1/k3s", "verify", "restore-disks", "restored")
	})
	t.Run("nobody founds or is retired, and the tokens stay", func(t *testing.T) {
		for _, n := range []string{"s1", "s2", "s3"} {
			assert.Equal(t, "false", got.Get(at(n+"/k3s")).Var("MAY_FOUND"))
		}
		assert.False(t, got.Has(at("s1/retire-before-joins")))
		for _, kept := range []string{"server-token", "founding", "credentials", "s2/vm", "flux-fetch"} {
			assert.NotContains(t, got.Changed(), at(kept))
		}
	})
	t.Run("survivors are rolled out, and what the snapshot may have undone is applied again", func(t *testing.T) {
		assert.Subset(t, changed(got, ""), []string{"s2/k3s", "w2/k3s", "gateway-api", "flux-controllers"})
	})
	t.Run("the next update drops the steps, and the one after changes nothing", func(t *testing.T) {
		tidied := restoring(t, "first", got, renewed)
		assert.Empty(t, restoreSteps(tidied))
		assert.Subset(t, restoreSteps(got), tidied.Changed())
		assert.Empty(t, up(t, tidied, renewed).Changed())
	})
	t.Run("a later upgrade still takes its snapshot first", func(t *testing.T) {
		inOrder(t, up(t, got, renewed.with("versions", "{k3s: v1.36.5+k3s1}")), "snapshot", "s1/drain")
	})
	t.Run("an unfinished restore blocks every update but another restore", func(t *testing.T) {
		stuck := got.FailedAt(at("restore-reset"), lost)
		_, err := attempt(mocks.Options{After: stuck}, renewed.settings(t))
		assert.ErrorContains(t, err, "coldstart restore etcd")
		assert.Contains(t, restoring(t, "second", stuck, renewed).Changed(), at("s2/restore-stop"))
	})
}

func TestARestoreMayGoBackAVersion(t *testing.T) {
	built, older := up(t, nil, small.with("versions", "{k3s: v1.36.4+k3s1}")), small.with("versions", "{k3s: v1.35.1+k3s1}")
	_, err := attempt(mocks.Options{After: built}, older.settings(t))
	require.ErrorContains(t, err, "versions.k3s")
	assert.Equal(t, "v1.35.1+k3s1", restoring(t, "back", built, older).Get(at("restore-reset")).Var("VERSION"))
}

func TestARestoreFoundsNoCluster(t *testing.T) {
	t.Setenv(record.RestoreVariable, `{"id": "x"}`)
	_, err := attempt(mocks.Options{}, small.settings(t))
	assert.ErrorContains(t, err, "for a cluster that exists")
}

func TestHeldTiersAreSuspendedFromTheStartAndNotWaitedFor(t *testing.T) {
	got := up(t, nil, small.with("recovery", "{holdApps: true}"))
	for _, tier := range []string{"apps-namespaces", "apps-wave-0", "apps-vms", "keycloak", "headlamp"} {
		assert.Equal(t, true, got.Get(at("tiers/"+tier)).Input("spec.suspend"), tier)
		assert.NotContains(t, got.Names(), at("tiers/"+tier+"/wait"))
	}
	assert.Nil(t, got.Get(at("tiers/platform")).Input("spec.suspend"))
	assert.Subset(t, changed(up(t, got, small), "tiers/"), []string{"apps-wave-0", "apps-wave-0/wait"})
}

func TestAClusterKeepsABackupFolderOfItsOwn(t *testing.T) {
	backedUp := small.with("platform", "{domain: lab.test, backups: {enabled: true, endpoint: https://s3.test, bucket: lab}}")
	folder := func(got *mocks.Record) any { return got.Get(at("flux-vars")).Input("data.BACKUP_PREFIX") }
	first := up(t, nil, backedUp)
	assert.Regexp(t, `^velero/test/\d{8}-\d{6}$`, folder(first))
	off := up(t, first, small)
	assert.Contains(t, off.Names(), at("backups"))
	assert.Equal(t, folder(first), folder(up(t, off, backedUp)))
}
