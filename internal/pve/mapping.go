package pve

import (
	"context"
	"regexp"
)

// Mapping is a resource mapping.
type Mapping struct {
	// Devices counts its devices on each host. A running VM takes one for itself, unless they are Mediated.
	Devices  map[string]int
	Mediated bool
}

// Mappings returns the resource mappings by kind/name, such as usb/zigbee. Proxmox leaves out those on which the token has no privilege.
func (c Client) Mappings(ctx context.Context) (map[string]Mapping, error) {
	mappings := map[string]Mapping{}
	for _, kind := range []string{"pci", "usb"} {
		listed, err := get[[]struct {
			ID   string
			Map  []string
			MDev Flag
		}](ctx, c, "/cluster/mapping/"+kind)
		if err != nil {
			return nil, err
		}
		for _, entry := range listed {
			mapping := Mapping{Devices: map[string]int{}, Mediated: bool(entry.MDev)}
			for _, device := range entry.Map {
				mapping.Devices[Config{kind: device}.option(kind, "node", "")]++
			}
			mappings[kind+"/"+entry.ID] = mapping
		}
	}
	return mappings, nil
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
