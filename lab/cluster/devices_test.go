package cluster

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

func TestANodeOffersOnlyTheDevicesThatItHas(t *testing.T) {
	s := &settings.Settings{Workers: []settings.Node{{Machine: settings.Machine{PCI: []string{"iGPU"}, USB: []string{"zwave", "zig_bee"}}}}}
	var args []string
	require.NoError(t, json.Unmarshal([]byte(tiers.Vars(s)["DEVICE_PLUGIN_ARGS"]), &args))
	offered, err := offeredDevices(args, []string{"/dev/dri", "/dev/serial/by-path/pci-0000:01:1b.0-usb-0:2:1.0-port0"})
	require.NoError(t, err)
	got, err := json.Marshal(offered)
	require.NoError(t, err)
	require.JSONEq(t, `{"devices.coldstart/igpu": "16", "devices.coldstart/zig-bee": "1", "devices.coldstart/zwave": "0"}`, string(got))
}
