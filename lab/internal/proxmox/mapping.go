package proxmox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

var (
	deviceOptions = whole(`hostpci(\d|1[0-5])|usb(\d|1[0-3])`)
	mappingName   = whole(`(?i)[a-z][a-z0-9_-]+`)
	// deviceProperties are by kind of device.
	deviceProperties = map[string]string{
		"pci": "host mapping mdev pcie rombar romfile x-vga legacy-igd driver vendor-id device-id sub-vendor-id sub-device-id",
		"usb": "host mapping usb3",
	}
)

// mapping is a cluster-wide name for a device of some hosts.
type mapping struct{ kind, name string }

func mappingIn(option, value string) mapping {
	return mapping{strings.TrimPrefix(strings.TrimRight(option, "0123456789"), "host"), ParseProperties(value, "host")["mapping"]}
}

// AddMapping maps a name to one device of a host. kind is pci, which is taken for a GPU, or usb, for a serial stick.
func (c *Cluster) AddMapping(kind, name, host string) {
	defer c.lock()()
	if m := (mapping{kind, name}); !slices.Contains(c.mappings[m], host) {
		c.mappings[m] = append(c.mappings[m], host)
	}
}

// RemoveMapping takes a mapping away from every host.
func (c *Cluster) RemoveMapping(kind, name string) {
	defer c.lock()()
	delete(c.mappings, mapping{kind, name})
}

func listMappings(kind string) func(*request) (any, error) {
	type row struct {
		ID  string   `json:"id"`
		Map []string `json:"map"`
	}
	return func(r *request) (any, error) {
		rows := []row{}
		for m, hosts := range r.mappings {
			if m.kind != kind || !r.may("Mapping.Audit", "Mapping.Modify", "Mapping.Use") {
				continue
			}
			entry := row{ID: m.name}
			for _, host := range hosts {
				entry.Map = append(entry.Map, "id=1234:5678,node="+host)
			}
			rows = append(rows, entry)
		}
		return rows, nil
	}
}

// checkDevice does not look the mapping up: Proxmox does so only when it plugs the device in.
func checkDevice(option, value string) error {
	m := mappingIn(option, value)
	for key := range ParseProperties(value, "host") {
		if !slices.Contains(strings.Fields(deviceProperties[m.kind]), key) {
			return badParameter(option, "invalid format - %s: %s", key, notInSchema)
		}
	}
	if m.name != "" && !mappingName.MatchString(m.name) {
		return badParameter(option, "invalid format - invalid configuration ID '%s'", m.name)
	}
	return nil
}

// requireDevice guards both the device that a slot has and the one that it gets.
func (r *request) requireDevice(option, value string) error {
	values, err := []string{value}, r.requireOnVM("VM.Config.HWType")
	if r.vm != nil {
		values = append(values, r.vm.config[option])
	}
	for _, value := range values {
		if m := mappingIn(option, value); m.name != "" {
			err = cmp.Or(err, r.require("/mapping/"+m.kind+"/"+m.name, "Mapping.Use"))
		} else if value != "" {
			err = cmp.Or(err, fmt.Errorf("only root can set '%s' config for real devices", option))
		}
	}
	return err
}

// plugDevices returns the files that the guest's udev makes for the VM's devices.
func (v *vm) plugDevices() (files []string, err error) {
	for _, option := range slices.Sorted(maps.Keys(v.config)) {
		if !deviceOptions.MatchString(option) {
			continue
		}
		m, value := mappingIn(option, v.config[option]), v.config[option]
		switch {
		case m.name != "" && !slices.Contains(v.cluster.mappings[m], v.host.name):
			return nil, fmt.Errorf("%s device mapping not found for '%s'", strings.ToUpper(m.kind), m.name)
		case m.kind == "usb":
			slot, _ := strconv.Atoi(strings.TrimPrefix(option, "usb"))
			files = append(files, fmt.Sprintf("/dev/serial/by-path/pci-0000:01:1b.0-usb-0:%d:1.0-port0", slot+1))
		case ParseProperties(value, "host")["pcie"] == "1" && !strings.Contains(v.config["machine"], "q35"):
			return nil, errors.New("q35 machine model is not enabled")
		case !slices.Contains(files, "/dev/dri"):
			files = append(files, "/dev/dri")
		}
	}
	return files, nil
}
