package tiers

import (
	"encoding/json"
	"fmt"
	"path"

	"coldstart/internal/settings"
)

// HostNetworkLabel grants the pods of an app's namespace their node's network. Devices are granted by their settings.DeviceKey.
const HostNetworkLabel = "coldstart/host-network"

// GPUShares is how many containers can use a PCI device at once. A USB device serves one.
const GPUShares = 16

// pluginDevice is the value of generic-device-plugin's flag --device.
type pluginDevice struct {
	Name   string        `json:"name"`
	Groups []pluginGroup `json:"groups"`
}

type pluginGroup struct {
	Count int          `json:"count"`
	Paths []pluginPath `json:"paths"`
}

type pluginPath struct {
	Path      string `json:"path"`
	MountPath string `json:"mountPath,omitempty"`
}

// devicePluginArgs is the list of the plugin's arguments, as JSON.
func devicePluginArgs(s *settings.Settings) string {
	args := []string{"--domain=" + settings.DeviceDomain}
	for _, d := range s.Devices() {
		group := pluginGroup{Count: GPUShares, Paths: []pluginPath{{Path: "/dev/dri"}}}
		if d.Kind == settings.USB {
			// Proxmox plugs usbN into port N+1 of a controller in PCI slot 1b. ttyUSB numbers would depend on timing.
			port := fmt.Sprintf("/dev/serial/by-path/pci-*:1b.0-usb-0:%d:1.0*", d.Slot+1)
			group = pluginGroup{Count: 1, Paths: []pluginPath{{Path: port, MountPath: "/dev/" + d.Name}}}
		}
		device, _ := json.Marshal(pluginDevice{path.Base(settings.DeviceKey(d.Name)), []pluginGroup{group}}) // Strings and numbers cannot fail.
		args = append(args, "--device="+string(device))
	}
	list, _ := json.Marshal(args)
	return string(list)
}
