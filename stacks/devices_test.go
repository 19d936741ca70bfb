package stacks_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/mocks"
)

func TestDevicesRestartOnlyTheirNodeAndCanBeTakenAway(t *testing.T) {
	first := up(t, nil, small)
	for _, input := range []string{"hostpcis", "usbs"} {
		require.Nil(t, first.Get(at("w1/vm")).Input(input))
		require.Contains(t, first.Get(at("w1/vm")).IgnoreChanges, input)
	}
	onlyW1 := func(got *mocks.Record) {
		assert.Subset(t, changed(got, "w1/"), []string{"vm", "drain", "restart", "ready"})
		for _, other := range []string{"s1/", "s2/", "s3/", "w2/"} {
			assert.Empty(t, changed(got, other), other)
		}
	}

	devices := small.with("workers", list(worker(1, "pci: [igpu], usb: [zigbee, Z_Wave]"), worker(2)))
	added := up(t, first, devices)
	onlyW1(added)
	vm := added.Get(at("w1/vm"))
	assert.JSONEq(t, `[{"device": "hostpci0", "mapping": "igpu", "rombar": true}]`, mustJSON(t, vm.Input("hostpcis")))
	assert.JSONEq(t, `[{"mapping": "zigbee"}, {"mapping": "Z_Wave"}]`, mustJSON(t, vm.Input("usbs")))
	assert.NotContains(t, vm.IgnoreChanges, "hostpcis")
	assert.Equal(t, []string{"hostpci0", "igpu", "usb0", "zigbee", "usb1", "Z_Wave"}, strings.Fields(added.Get(at("w1/restart")).Var("DEVICES")))
	assert.Contains(t, added.Get(at("w1/ready")).Var("LABELS"), "devices.coldstart/z-wave=true")

	again := up(t, added, devices)
	assert.Empty(t, again.Changed())
	assert.Subset(t, again.Get(at("w1/vm")).IgnoreChanges, []string{"hostpcis", "usbs"})

	removed := up(t, again, small)
	onlyW1(removed)
	assert.Equal(t, "[]", mustJSON(t, removed.Get(at("w1/vm")).Input("usbs")))
	assert.NotContains(t, removed.Get(at("w1/vm")).IgnoreChanges, "usbs")
	assert.NotContains(t, removed.Get(at("w1/ready")).Var("LABELS"), "devices")
}

func TestAGPUsDriversAreLoadedBetweenDrainAndInstall(t *testing.T) {
	gpu := small.with("workers", list(worker(1, "pci: [igpu]"), worker(2, "usb: [zigbee]")))
	for _, before := range []*mocks.Record{nil, up(t, nil, small)} {
		got := up(t, before, gpu)
		inOrder(t, got, "w1/baseline", "w1/drain", "w1/restart", "w1/load-drivers", "w1/back-with-drivers", "w1/k3s")
		assert.Equal(t, "true", got.Get(at("w1/baseline")).Var("GPU_DRIVERS"))
		assert.Contains(t, got.Get(at("w1/drain")).Input("triggers"), "drivers=true", "or a node that had its GPU already is never drained for them")
		assert.False(t, got.Has(at("w2/load-drivers")))
		assert.Equal(t, before != nil, strings.Contains(got.Log, "GPU drivers and firmware are installed"))
		assert.Contains(t, up(t, got, gpu).Log, "no node is added, restarted or removed")
	}
}
