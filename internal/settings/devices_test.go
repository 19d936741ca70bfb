package settings

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestADevicesNameMeansOneThing(t *testing.T) {
	for _, c := range []struct{ first, second, refusal string }{
		{"pci: [igpu], usb: zigbee", "host: other, pci: [hba, igpu], usb: [zigbee]", ""},
		{"pci: ['0000:00:02.0']", "", "workers[0].pci[0]"},
		{"usb: [a1, a2, a3, a4, a5]", "", "the limit is 4"},
		{"pci: [igpu, igpu]", "", "igpu is listed twice"},
		{"pci: [my-stick]", "usb: [My_Stick]", "apps could not tell My_Stick from my-stick"},
		{"usb: [zigbee]", "usb: [zigbee]", "is also passed to workers[0]"},
		{"usb: [zigbee]", "host: other, usb: [zwave, zigbee]", "put it at the same place in both lists"},
	} {
		_, problems := Parse("test", fmt.Appendf(nil, `config:
  coldstart:proxmox: {endpoint: "https://pve.test:8006"}
  coldstart:network: {cidr: 192.0.2.0/24, gateway: 192.0.2.1, vip: 192.0.2.9, loadBalancerPool: 192.0.2.20-192.0.2.30}
  coldstart:servers: [{name: s, address: 192.0.2.10, vmId: 110}]
  coldstart:workers: [{name: a, address: 192.0.2.11, vmId: 111, %s}, {name: b, address: 192.0.2.12, vmId: 112, %s}]
  coldstart:git: {url: "https://git.test/lab.git"}
  coldstart:platform: {domain: lab.test}
`, c.first, c.second))
		if c.refusal == "" {
			assert.NoError(t, problems.Err())
		} else {
			assert.ErrorContains(t, problems.Err(), c.refusal)
		}
	}
}
