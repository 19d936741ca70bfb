package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/record"
)

func restore(in Input) (Plan, Loss) {
	in.Restore = &record.Restore{ID: "r"}
	return MakeRestore(in)
}

func TestARestoreDeletesNoVMAndLeavesNoOldEtcd(t *testing.T) {
	existing := func(c *cluster) {
		c.w1().Existing = true
		c.State.Machines["w1"] = record.Machine{Identity: &Nodes(c.Settings)[3].Identity, Exists: true, HostKey: "key", Booted: true}
	}
	judge(t, func(in Input) Plan { p, _ := restore(in); return p }, []verdict{
		{"every node answers", func(*cluster) {}, ""},
		{"Proxmox is not needed then", func(c *cluster) { c.Facts.Proxmox = &Proxmox{Err: errSilence} }, ""},
		{"a raised generation of a node that runs", func(c *cluster) { c.w1().Generation++ }, "a restore deletes no VM"},
		{"of one that is off", func(c *cluster) { c.w1().Generation++; c.switchOff("w1") }, "Set it back to 1"},
		{"of one that is deleted", func(c *cluster) { c.w1().Generation++; c.deleteVM("w1") }, ""},
		{"of one that state has forgotten, and that answers", func(c *cluster) {
			c.machine("w1", func(m *record.Machine) { m.Exists = false })
		}, "a restore deletes no VM"},
		{"a node that is off", func(c *cluster) { c.switchOff("s3") }, "s3 does not answer, and Proxmox has not said that its VM is gone"},
		{"one that may be gone, while Proxmox is silent", func(c *cluster) { c.deleteVM("s3"); c.Facts.Proxmox = &Proxmox{Err: errSilence} }, "s3 does not answer"},
		{"a removed node that runs", (*cluster).removeW1, "w1 still runs"},
		{"a removed node that is off", func(c *cluster) { c.removeW1(); c.switchOff("w1") }, "w1 is no longer listed"},
		{"a removed node that is deleted", func(c *cluster) { c.removeW1(); c.deleteVM("w1") }, ""},
		{"an existing machine that is off", func(c *cluster) { existing(c); c.switchOff("w1") }, "w1 does not answer, and is an existing machine"},
		{"one that is reinstalled", func(c *cluster) { existing(c); c.switchOff("w1"); c.w1().Generation++ }, ""},
		{"the other refusals hold", func(c *cluster) { c.Settings.Network.VIP = c.Settings.Network.VIP.Prev() }, "network.vip"},
	})
}

func TestOnlyLostNodesGetANewGeneration(t *testing.T) {
	c := healthy(t)
	for _, name := range []string{"s2", "s3"} {
		c.machine(name, func(m *record.Machine) { m.Protected = true })
		c.deleteVM(name)
	}
	c.Settings.Servers[2].Generation = 2 // by an attempt that failed
	p, loss := restore(c.Input)
	require.NoError(t, p.Err())
	assert.Equal(t, Loss{Gone: []string{"s2", "s3"}, Generations: map[string]int{"servers[1].generation": 5}}, loss)
	assert.Contains(t, p.Summary, "replace 2 servers (s2, s3): each gets a blank VM; the old VM is gone, with the replicas that it held")
	assert.Equal(t, 4, c.Settings.Servers[1].Generation, "the plan edits a copy")
	assert.True(t, c.State.Machines["s3"].Exists, "the plan edits a copy")
}

func TestAHostIsForgottenOnlyIfNothingOfItAnswers(t *testing.T) {
	c := healthy(t)
	c.machine("w1", func(m *record.Machine) { m.Host = "far" })
	c.vm().Host = "far"
	assert.ErrorContains(t, c.Facts.HostIsDead(c.State, "far"), "w1 or its host answers")
	c.switchOff("w1")
	assert.Error(t, c.Facts.HostIsDead(c.State, "far"), "the VM is only off")
	c.vm().Name, c.vm().Config = "", nil
	assert.NoError(t, c.Facts.HostIsDead(c.State, "far"))
	c.vm().Host = "pve"
	assert.Error(t, c.Facts.HostIsDead(c.State, "far"), "HA has moved it")
}
