//go:build linux

package drills

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"coldstart/lab/harness"
)

func TestADisturbedNodeMustBeInThePlanWithAReason(t *testing.T) {
	running := func(run machineRun) inventory { return inventory{machines: map[string]machineRun{"s1": run}} }
	before, s1 := running(machineRun{1, 1, "a"}), []string{"s1"}
	for line, announces := range map[string]bool{
		"restart 1 server (s1): memory 16 → 32 GB":                     true,
		"restart 3 servers, one at a time (s0, s1, s2): cores 2 → 4":   true,
		"restart 3 servers, one at a time (s0, s10, xs1): cores 2 → 4": false,
		"restart 1 server (s1)":                                        false,
		"grow or add disks on 1 server (s1): this needs no restart":    false,
	} {
		plan := planLines("Diagnostics:\n    Plan for stack prod:\n      - " + line + "\n      - no VM is replaced\n    A step")
		assert.Equal(t, []string{line, "no VM is replaced"}, plan)
		assert.Equal(t, announces, release{outdated: true}.allows(s1, plan) == nil, line)
		assert.Error(t, release{}.allows(s1, plan), "a plan excuses nothing after a current release")
	}
	assert.Empty(t, before.disturbed(before, []string{"removed"}))
	assert.Equal(t, s1, before.disturbed(before, s1), "cordoned")
	assert.Equal(t, s1, running(machineRun{1, 2, "a"}).disturbed(before, nil), "rebooted")
	assert.Equal(t, s1, running(machineRun{1, 1, "b"}).disturbed(before, nil), "k3s restarted")
}

func TestAnUpgradeThatLosesOrMissesSomethingFails(t *testing.T) {
	upgraded := func() inventory {
		return inventory{
			machines: map[string]machineRun{"s1": {incarnation: 1}}, objects: map[string]string{"claim a/b": "x"},
			ciliumRevision: "1", dnsReplicas: 2,
		}
	}
	assert.NoError(t, upgraded().keeps(upgraded()))
	assert.NoError(t, upgraded().isUpgraded())
	for phrase, spoil := range map[string]func(*inventory){
		"s1 was replaced":       func(v *inventory) { v.machines["s1"] = machineRun{incarnation: 2} },
		"claim a/b was deleted": func(v *inventory) { clear(v.objects) },
		"installed again":       func(v *inventory) { v.ciliumRevision = "2" },
		"physical CD drive":     func(v *inventory) { v.physicalDrives = 1 },
		"still in Pulumi's":     func(v *inventory) { v.releaseInState = true },
		"CoreDNS has 1":         func(v *inventory) { v.dnsReplicas = 1 },
	} {
		after := upgraded()
		spoil(&after)
		assert.ErrorContains(t, errors.Join(after.keeps(upgraded()), after.isUpgraded()), phrase)
	}
}

func TestACheckoutWithoutTheReleaseIsNamed(t *testing.T) {
	_, err := releases[0].prepare(t.Context(), nil, &harness.Options{Project: t.TempDir()})
	assert.ErrorContains(t, err, "lacks commit "+releases[0].commit)
}
