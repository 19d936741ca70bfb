package recovery

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/record"
	"coldstart/internal/live"
	"coldstart/internal/live/livetest"
	preflight "coldstart/internal/plan"
	"coldstart/internal/settings"
)

const stackFile = `config:
  coldstart:proxmox: {endpoint: "https://pve.test:8006"}
  coldstart:network: {cidr: 192.0.2.0/24, gateway: 192.0.2.1, vip: 192.0.2.9, loadBalancerPool: 192.0.2.20-192.0.2.30}
  coldstart:nodeDefaults: {protect: true}
  coldstart:servers:
    - {name: s1, address: 192.0.2.11, vmId: 111}
    - {name: s2, address: 192.0.2.12, vmId: 112, generation: 4}
    - {name: s3, address: 192.0.2.13, vmId: 113}
  coldstart:workers: [{name: w1, address: 192.0.2.14, vmId: 114}]
  coldstart:git: {url: "ssh://git@git.test/lab.git"}
  coldstart:platform: {domain: lab.test}
`

// deployed is a protected stack as state remembers it, less the VMs that are gone.
func deployed(t *testing.T, gone ...string) (*settings.Settings, preflight.Memory) {
	t.Helper()
	s, problems := settings.Parse("test", []byte(stackFile))
	require.NoError(t, problems.Err())
	memory := preflight.Memory{Machines: map[string]record.Machine{}, Cluster: record.History{
		Founding: &record.Founding{VIP: s.Network.VIP, PodCIDR: s.Network.PodCIDR, ServiceCIDR: s.Network.ServiceCIDR},
		Nodes:    map[string]record.NodeHistory{},
	}}
	for _, n := range preflight.Nodes(s) {
		memory.Machines[n.Name] = record.Machine{Identity: &n.Identity, Exists: true, Protected: true}
		memory.Cluster.Nodes[n.Name] = record.NodeHistory{Generation: n.Generation, Version: s.Versions.K3s}
	}
	for _, name := range gone {
		memory.Machines[name] = record.Machine{Identity: memory.Machines[name].Identity}
	}
	return s, memory
}

var errSilence = errors.New("no route to host")

func TestOnlyLostNodesGetANewGeneration(t *testing.T) {
	s, memory := deployed(t, "s2", "w1")
	_, generations, err := judgeRestore(s, memory, record.Restore{ID: "r"}, map[string]error{"s3": errSilence})
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"servers[1].generation": 5, "servers[2].generation": 2, "workers[0].generation": 2}, generations)
	assert.Equal(t, 4, s.Servers[1].Generation, "the plan edits a copy")
	assert.True(t, memory.Machines["s3"].Exists, "the plan edits a copy")

	s.Servers[1].Generation = 5 // by an attempt that failed
	_, generations, err = judgeRestore(s, memory, record.Restore{ID: "r"}, nil)
	require.NoError(t, err)
	assert.Equal(t, map[string]int{"workers[0].generation": 2}, generations)
}

func TestARestoreKeepsTheOtherRefusals(t *testing.T) {
	s, memory := deployed(t, "s1", "s2")
	s.Network.VIP, s.Servers[2].Generation = s.Network.VIP.Prev(), 2
	_, _, err := judgeRestore(s, memory, record.Restore{ID: "r"}, nil)
	assert.ErrorContains(t, err, "network.vip")
	assert.ErrorContains(t, err, "s3 is protected")
}

func TestNoMachineIsLeftWithTheOldEtcd(t *testing.T) {
	s, memory := deployed(t, "s1")
	require.NoError(t, requireGone(s, memory, map[string]error{"s1": errSilence}))
	assert.ErrorContains(t, requireGone(s, memory, map[string]error{"s3": errSilence}), "s3 does not answer, but Proxmox still has its VM")

	s.Servers[2].Generation = 2
	require.NoError(t, requireGone(s, memory, map[string]error{"s3": errSilence}), "the update deletes it")
	s.Workers = nil
	assert.ErrorContains(t, requireGone(s, memory, nil), "w1 is no longer listed")
}

func TestABadFileIsRefusedBeforeAskingOrRunningPulumi(t *testing.T) {
	ran := filepath.Join(t.TempDir(), "ran")
	livetest.Command(t, "pulumi", "touch "+ran)
	s, memory := deployed(t)
	session := &Session{Stack: &live.Stack{Settings: s, State: live.State{Memory: memory}}, Out: io.Discard, Confirm: func(string) error {
		t.Error("it asked")
		return errSilence
	}}
	whole := realSnapshot(t)
	for want, content := range map[error][]byte{ErrDamaged: whole[:len(whole)-512], ErrOtherToken: whole} {
		file := filepath.Join(t.TempDir(), "snapshot")
		require.NoError(t, os.WriteFile(file, content, 0o600))
		assert.ErrorIs(t, session.RestoreEtcd(t.Context(), file), want)
	}
	assert.ErrorContains(t, session.RestoreEtcd(t.Context(), "/no/such/file"), "is not a file")
	assert.NoFileExists(t, ran)
}

func TestSnapshotsAreMergedAndOrderedByTheTimeInTheirNames(t *testing.T) {
	var all catalogue
	copied := time.Unix(1_900_000_000, 0)
	all.add(InS3, "etcd-snapshot-s1-1800000002", 9, copied)
	all.add(InS3, "on-demand-s2-1800000001", 9, copied.Add(time.Hour))
	all.add("s1", "etcd-snapshot-s1-1800000002", 9, copied)
	all.add("s1", "renamed", 9, copied)
	assert.Equal(t, catalogue{
		{"on-demand-s2-1800000001", time.Unix(1_800_000_001, 0).UTC(), 9, []string{InS3}},
		{"etcd-snapshot-s1-1800000002", time.Unix(1_800_000_002, 0).UTC(), 9, []string{InS3, "s1"}},
		{"renamed", copied.UTC(), 9, []string{"s1"}},
	}, all)
}

func TestOnlyVMsThatAreBlankOrThatThePlanNamesAreRefreshed(t *testing.T) {
	s, memory := deployed(t)
	session := &Session{Stack: &live.Stack{Settings: s, State: live.State{Memory: memory, Snapshot: record.Snapshot{}}}}
	for _, n := range s.Nodes() {
		session.Snapshot["cluster/"+n.Name+"/first-boot"] = record.Resource{Triggers: []string{fmt.Sprint("generation=", n.Generation)}}
	}
	refreshed := func(gone map[string]error) (names []string, question string) {
		plan, _, err := judgeRestore(s, memory, record.Restore{ID: "r"}, gone)
		require.NoError(t, err)
		for _, end := range []string{
			record.VMType + "::cluster/s1/vm", record.VMType + "::cluster/s2/vm", record.VMType + "::cluster/w1/vm",
			"proxmoxve:download/file:File::cluster/image", "kubernetes:core/v1:Secret::cluster/flux-age-key",
		} {
			if urn := live.URN("urn:pulumi:test::coldstart::coldstart:index:Parent$" + end); session.mayBeLost(plan)(urn) {
				names = append(names, urn.Name())
			}
		}
		return names, describeRestore("test", Copy{}, plan)
	}
	names, question := refreshed(nil)
	assert.Empty(t, names, "with every node up, Proxmox is not asked")
	assert.NotContains(t, question, "blank VM")

	delete(session.Snapshot, "cluster/w1/first-boot")
	names, question = refreshed(map[string]error{"s2": errSilence})
	assert.Equal(t, []string{"cluster/s2/vm", "cluster/w1/vm", "cluster/image"}, names)
	assert.Contains(t, question, "s2 gets a blank VM")
}

func TestForgettingAHostKeepsWhatDependedOnIt(t *testing.T) {
	expand := strings.NewReplacer("VM:", "urn:pulumi:test::coldstart::"+record.VMType+"::").Replace
	const moved = `{"urn": "VM:b", "inputs": {"nodeName": "pve1"}, "outputs": {"nodeName": "pve2"}, "later": 9007199254740993}`
	edited, names, err := forget([]byte(expand(`{"version": 3, "deployment": {"resources": [
		{"urn": "VM:a", "protect": true, "outputs": {"nodeName": "pve1"}}, `+moved+`,
		{"urn": "token", "outputs": {"nodeName": "pve1"}, "deletedWith": "VM:a", "replaceWith": ["VM:a"],
		 "dependencies": ["VM:a", "VM:b"], "propertyDependencies": {"input": ["VM:a"]}}]}}`)), "pve1")
	require.NoError(t, err)
	assert.Equal(t, []string{"a"}, names)
	assert.JSONEq(t, expand(`{"version": 3, "deployment": {"resources": [`+moved+`,
		{"urn": "token", "outputs": {"nodeName": "pve1"}, "replaceWith": [], "dependencies": ["VM:b"], "propertyDependencies": {"input": []}}]}}`), string(edited))
	assert.Contains(t, string(edited), "9007199254740993")
}

func TestARestoreNeverTakesAnExistingMachineForLost(t *testing.T) {
	s, memory := deployed(t)
	s.Servers[2].Existing = true
	memory.Machines["s3"] = record.Machine{Identity: &preflight.Nodes(s)[2].Identity, Exists: true}
	silent := map[string]error{"s3": errSilence}
	_, generations, err := judgeRestore(s, memory, record.Restore{ID: "r"}, silent)
	require.NoError(t, err)
	assert.Empty(t, generations)
	assert.ErrorContains(t, requireGone(s, memory, silent), "s3 does not answer, and is an existing machine")

	s.Servers[2].Generation = 2
	assert.NoError(t, requireGone(s, memory, silent), "it has been reinstalled")
}
