package proxmoxve

import (
	"fmt"
	"maps"
	"strings"

	"coldstart/lab/internal/proxmox"
)

// deviceSlots says how many slots of each kind the plugin knows.
var deviceSlots = map[string]int{"hostpci": 16, "usb": 4}

// changeDevices adds to changes. Any change to a kind of device also empties
// every slot of that kind that is not in the plan, whoever filled it.
func changeDevices(before, after, changes form) (changed bool) {
	for kind, count := range deviceSlots {
		was, is := form{}, form{}
		for i := range count {
			slot := fmt.Sprint(kind, i)
			was[slot], is[slot] = before[slot], after[slot]
		}
		if maps.Equal(was, is) {
			continue
		}
		changed = true
		for slot, value := range is {
			if value != "" {
				changes[slot] = value
			} else {
				changes["delete"] = strings.TrimPrefix(changes["delete"]+","+slot, ",")
			}
		}
	}
	return changed
}

// observeDevices reads every device into state, also those that were added by hand.
func observeDevices(config form) (pci, usb []any) {
	for i := range deviceSlots["hostpci"] {
		if slot := fmt.Sprint("hostpci", i); config[slot] != "" {
			p := proxmox.ParseProperties(config[slot], "host")
			pci = append(pci, map[string]any{"device": slot, "mapping": p["mapping"], "pcie": p["pcie"] == "1", "rombar": p["rombar"] != "0"})
		}
	}
	for i := range deviceSlots["usb"] {
		if value := config[fmt.Sprint("usb", i)]; value != "" {
			usb = append(usb, map[string]any{"mapping": proxmox.ParseProperties(value, "host")["mapping"]})
		}
	}
	return pci, usb
}
