package settings_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"coldstart/internal/settings"
)

func workerWith(keys string) string {
	return "workers: [{name: w, address: 192.168.2.13, vmId: 213, " + keys + "}]"
}

// refuses requires each setting to give one problem, with that text.
func refuses(t *testing.T, cases map[string]string) {
	t.Helper()
	for setting, text := range cases {
		_, problems := settings.Parse("test", stackWith(t, "", setting))
		if assert.Len(t, problems, 1, setting) {
			assert.ErrorContains(t, problems.Err(), text, setting)
		}
	}
}

func TestNetworkCards(t *testing.T) {
	w := mustParse(t, stackWith(t, "", workerWith(`mac: " bc-24-11-00-00-13 ", mtu: "1450", nics: [{bridge: vmbr1, address: 192.168.40.13 / 24}, {bridge: vmbr2}]`))).Workers[0]
	assert.Equal(t, []any{"BC:24:11:00:00:13", 1450, "192.168.40.13/24", 3}, []any{w.MAC, w.MTU, w.NICs[0].Address.String(), len(w.Cards())})

	nic := func(address string) string { return "{bridge: vmbr1, address: " + address + "}" }
	refuses(t, map[string]string{
		workerWith("mac: BC:24:11"):                                                  "workers[0].mac: \"BC:24:11\" is not a MAC address",
		workerWith("mac: 01:00:5E:00:00:01"):                                         "workers[0].mac: 01:00:5E:00:00:01 is not an address that a card can have",
		workerWith("mtu: 100"):                                                       "workers[0].mtu: 100 is out of range",
		workerWith("nics: [{vlan: 4}]"):                                              "workers[0].nics[0].bridge: is missing",
		workerWith("nics: [" + nic("10.1.0.3") + "]"):                                "write it as 192.168.40.13/24",
		workerWith("nics: [" + nic("10.1.0.0/24") + "]"):                             "not an address that a machine can have",
		workerWith("nics: [" + nic("192.168.2.99/24") + "]"):                         "overlaps network.cidr",
		workerWith("nics: [" + nic("10.42.3.3/24") + "]"):                            "overlaps network.podCidr",
		workerWith("nics: [" + nic("10.1.0.3/24") + ", " + nic("10.1.0.4/24") + "]"): "overlaps workers[0].nics[0].address",
	})
	_, problems := settings.Parse("test", stackWith(t, "    protect: true", "    nics: ["+nic("10.1.0.3/24")+"]"))
	assert.ErrorContains(t, problems.Err(), "10.1.0.3 is also used by servers[0].nics[0]")
}
