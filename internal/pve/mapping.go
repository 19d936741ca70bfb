package pve

import (
	"context"
	"regexp"
)

// Mappings returns the hosts on which each resource mapping has a device, by kind/name, such as
// usb/zigbee. Proxmox leaves out the mappings on which the token has no privilege.
func (c Client) Mappings(ctx context.Context) (map[string][]string, error) {
	hosts := map[string][]string{}
	for _, kind := range []string{"pci", "usb"} {
		listed, err := get[[]struct {
			ID  string
			Map []string
		}](ctx, c, "/cluster/mapping/"+kind)
		if err != nil {
			return nil, err
		}
		for _, mapping := range listed {
			key := kind + "/" + mapping.ID
			for _, device := range mapping.Map {
				hosts[key] = append(hosts[key], Config{key: device}.option(key, "node", ""))
			}
		}
	}
	return hosts, nil
}

var deviceKey = regexp.MustCompile(`^(hostpci|usb)\d+$`)

// Devices returns the mapping of each device that is passed through, by its slot. One that root added by its address has none.
func (c Config) Devices() map[string]string {
	devices := map[string]string{}
	for _, slot := range c.keys(deviceKey) {
		devices[slot] = c.option(slot, "mapping", "host")
	}
	return devices
}
