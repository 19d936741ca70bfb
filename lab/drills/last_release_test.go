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
	before := running(machineRun{1, 1, "a"})
	for line, announces := range map[string]bool{
		"restart 1 server (s1): memory 16 → 32 GB":                     true,
		"restart 3 servers, one at a time (s0, s1, s2): cores 2 → 4":   true,
		"restart 3 servers, one at a time (s0, s10, xs1): cores 2 → 4": false,
		"restart 1 server (s1)":                                        false,
		"grow or add disks on 1 server (s1): this needs no restart":    false,
	} {
		plan := planLines("Diagnostics:\n    Plan for stack prod:\n      - " + line + "\n      - no VM is replaced\n    A step")
		assert.Equal(t, []string{line, "no VM is replaced"}, plan)
		assert.NoError(t, before.asPlanned(before, nil, plan))
		assert.Equal(t, announces, before.asPlanned(before, []string{"s1"}, plan) == nil, "cordoned: %s", line)
		assert.Equal(t, announces, running(machineRun{1, 2, "a"}).asPlanned(before, nil, plan) == nil, "rebooted: %s", line)
		assert.Equal(t, announces, running(machineRun{1, 1, "b"}).asPlanned(before, nil, plan) == nil, "k3s restarted: %s", line)
	}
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

func TestACheckoutWithoutTheLastReleaseIsNamed(t *testing.T) {
	_, err := prepareLastRelease(t.Context(), nil, &harness.Options{Project: t.TempDir()})
	assert.ErrorContains(t, err, "lacks commit "+lastRelease)
}
