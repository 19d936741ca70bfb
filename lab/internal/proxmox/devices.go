package proxmox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"coldstart/lab/internal/network"
)

var (
	deviceOptions = whole(`hostpci(\d|1[0-5])|usb(\d|1[0-3])`)
	mappingName   = whole(`(?i)[a-z][a-z0-9_-]+`)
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
	return func(r *request) (any, error) {
		rows := []object{}
		for m, hosts := range r.mappings {
			if m.kind != kind || !r.may("Mapping.Audit", "Mapping.Modify", "Mapping.Use") {
				continue
			}
			var devices []string
			for _, host := range hosts {
				devices = append(devices, "id=1234:5678,node="+host)
			}
			rows = append(rows, object{"id": m.name, "map": devices})
		}
		return rows, nil
	}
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

const maxCards, bridgeMTU = 32, 1500

// plugCards returns the VM's cards after its first, as cloud-init would set them up.
func (v *vm) plugCards() (further []network.Card, err error) {
	for slot := range maxCards {
		option := fmt.Sprint("net", slot)
		if v.config[option] == "" {
			continue
		}
		card := ParseProperties(v.config[option], "")
		if bridge := card["bridge"]; bridge != "" && !slices.Contains(v.cluster.bridges, bridge) {
			return nil, fmt.Errorf("bridge '%s' does not exist", bridge)
		}
		if mtu, _ := strconv.Atoi(card["mtu"]); mtu > bridgeMTU {
			return nil, fmt.Errorf("netdev %s: MTU '%d' is bigger than the bridge MTU '%d'", option, mtu, bridgeMTU)
		}
		if slot > 0 {
			address, _ := netip.ParsePrefix(ParseProperties(v.config[fmt.Sprint("ipconfig", slot)], "")["ip"]) // a card may have none
			further = append(further, network.Card{Name: fmt.Sprint("eth", slot), MAC: macPattern.FindString(v.config[option]), Address: address})
		}
	}
	return further, nil
}

// unplugs reports whether Proxmox takes a running VM's card out to change it.
func unplugs(old, value string) bool {
	from, to := ParseProperties(old, ""), ParseProperties(value, "")
	return old != "" && (macPattern.FindString(old) != macPattern.FindString(value) || from["mtu"] != to["mtu"] || from["queues"] != to["queues"])
}
