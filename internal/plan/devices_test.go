package plan

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"

	"coldstart/components/record"
)

func TestADeviceEditIsHeldAgainstProxmox(t *testing.T) {
	mapped := map[string][]string{"usb/zigbee": {"pve1"}, "usb/far": {"pve2"}}
	for _, c := range []struct {
		claim, wanted string
		passed        map[string]string
		refusal       string
	}{
		{"the stack's own device is exchanged", "zigbee", map[string]string{"usb0": "old"}, ""},
		{"the owner's device of another kind stays", "zigbee", map[string]string{"usb0": "old", "hostpci0": ""}, ""},
		{"the owner's device of this kind would go", "zigbee", map[string]string{"usb0": "old", "usb1": "theirs"}, "would remove usb1"},
		{"no edit, so the owner's device stays", "old", map[string]string{"usb0": "old", "usb1": "theirs"}, ""},
		{"the mapping is for another host", "far", nil, "no mapping far with a device on pve1"},
	} {
		n := Node{Key: "workers[0]", Current: &record.Machine{
			Host: "pve1", Identity: &record.Identity{USB: []string{"old"}}, Hardware: &record.Hardware{USB: record.Passed{{Mapping: "old"}, {Mapping: "theirs"}}},
		}}
		n.VMID, n.USB = 100, []string{c.wanted}
		j := &judge{plan: Plan{Nodes: []Node{n}}}
		j.devices(Facts{Mapped: mapped, Guests: map[int]Guest{100: {Devices: c.passed}}})
		if c.refusal == "" {
			assert.Empty(t, j.refusals, c.claim)
		} else {
			assert.ErrorContains(t, errors.Join(j.refusals...), c.refusal, c.claim)
		}
	}
}
