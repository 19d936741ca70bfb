package proxmoxve

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	binding "coldstart/components/proxmox"
	"coldstart/lab/internal/provider"
	"coldstart/lab/internal/proxmox"
)

// vm is a VM's inputs, or its state. The switches are pointers because they are on when they are left out.
type vm struct {
	binding.VMArgs
	Disks                                            []disk
	Started, OnBoot, RebootAfterUpdate               *bool
	PurgeOnDestroy, DeleteUnreferencedDisksOnDestroy *bool
}

type disk struct {
	Interface, DatastoreID, ImportFrom, Serial, Discard string
	Size                                                int
	IOThread                                            bool
}

func (v vm) path() string { return fmt.Sprintf("/nodes/%s/qemu/%d", v.NodeName, v.VMID) }

// enabled is for the switches that are on by default.
func enabled(option *bool) bool { return option == nil || *option }

// given returns an optional input, or its zero value.
func given[T any](input *T) T { return *cmp.Or(input, new(T)) }

func flag(on bool) string { return map[bool]string{false: "0", true: "1"}[on] }

// options are the VM's settings in Proxmox's terms, apart from its disks and its cloud-init drive.
func (v vm) options() form {
	init, order := v.Initialization, v.BootOrders
	if len(order) == 0 {
		order = []string{v.CDROM.Interface, "scsi0", "net0"}
	}
	f := form{
		"name": v.Name, "description": v.Description, "tags": strings.Join(slices.Sorted(slices.Values(v.Tags)), ";"),
		"protection": flag(v.Protection), "onboot": flag(enabled(v.OnBoot)), "agent": "enabled=" + flag(v.Agent.Enabled),
		"cores": strconv.Itoa(cmp.Or(v.CPU.Cores, 1)), "cpu": "cputype=" + cmp.Or(v.CPU.Type, "qemu64"),
		"memory": strconv.Itoa(cmp.Or(v.Memory.Dedicated, 512)), "ostype": cmp.Or(v.OperatingSystem.Type, "other"),
		"scsihw": cmp.Or(v.SCSIHardware, "virtio-scsi-pci"), "boot": "order=" + strings.Join(order, ";"),
		"nameserver": strings.Join(init.DNS.Servers, " "), "searchdomain": init.DNS.Domain, "ciuser": init.UserAccount.Username,
		"sshkeys": strings.ReplaceAll(url.QueryEscape(strings.Join(init.UserAccount.Keys, "\n")), "+", "%20"),
	}
	if v.CDROM.Interface != "" { // With no file, this is the host's physical drive.
		f[v.CDROM.Interface] = "file=" + cmp.Or(v.CDROM.FileID, "cdrom") + ",media=cdrom"
	}
	for i, ip := range init.IPConfigs {
		f[fmt.Sprint("ipconfig", i)] = proxmox.Properties{"gw": ip.IPv4.Gateway, "ip": ip.IPv4.Address}.String()
	}
	for i, serial := range v.SerialDevices {
		f[fmt.Sprint("serial", i)] = cmp.Or(serial.Device, "socket")
	}
	for _, device := range v.HostPCIs {
		f[device.Device] = "mapping=" + device.Mapping + ",pcie=0,rombar=" + flag(device.ROMBAR) + ",x-vga=0"
	}
	for i, device := range v.USBs {
		f[fmt.Sprint("usb", i)] = "mapping=" + device.Mapping + ",usb3=0"
	}
	for i, device := range v.NetworkDevices {
		p := proxmox.Properties{"model": cmp.Or(device.Model, "virtio"), "bridge": cmp.Or(device.Bridge, "vmbr0")}
		p["macaddr"], p["tag"], p["mtu"] = given(device.MACAddress), strconv.Itoa(device.VLANID), strconv.Itoa(given(device.MTU))
		maps.DeleteFunc(p, func(_, value string) bool { return value == "0" })
		f[fmt.Sprint("net", i)] = p.String()
	}
	maps.DeleteFunc(f, func(_, value string) bool { return value == "" })
	return f
}

// option asks for the disk to be made.
func (d disk) option() string {
	p := proxmox.Properties{
		"file": fmt.Sprint(d.DatastoreID, ":", d.Size), "import-from": d.ImportFrom, "serial": d.Serial,
		"aio": "io_uring", "cache": "none", "discard": cmp.Or(d.Discard, "ignore"), "iothread": flag(d.IOThread), "ssd": "0",
	}
	if d.ImportFrom != "" {
		p["file"] = d.DatastoreID + ":0"
	}
	return p.String()
}

func disksOf(props provider.Properties) (disks []provider.Properties) {
	list, _ := props["disks"].V.([]resource.PropertyValue)
	for _, d := range list {
		if d.IsObject() {
			disks = append(disks, d.ObjectValue())
		}
	}
	return disks
}

// observe returns state with what Proxmox says of the VM. A disk that state does not have stays out of it.
func observe(state provider.Properties, was vm, config form, running bool) provider.Properties {
	number := func(option string) int { n, _ := strconv.Atoi(config[option]); return n }
	seen := map[string]any{
		"nodeName": was.NodeName, "started": running, "name": config["name"], "description": config["description"],
		"tags": proxmox.SplitList(config["tags"]), "protection": config["protection"] == "1", "onBoot": config["onboot"] == "1",
		"bootOrders": proxmox.BootOrder(config["boot"]),
		"cpu.cores":  number("cores"), "cpu.type": proxmox.ParseProperties(config["cpu"], "cputype")["cputype"], "memory.dedicated": number("memory"),
	}
	seen["agent.enabled"] = proxmox.ParseProperties(config["agent"], "enabled")["enabled"] == "1"
	seen["hostpcis"], seen["usbs"] = observeDevices(config)
	if was.CDROM.FileID != "" {
		seen["cdrom.fileId"] = proxmox.ParseDrive(config[was.CDROM.Interface]).File
	}
	for i, d := range was.Disks {
		drive, at := proxmox.ParseDrive(config[d.Interface]), fmt.Sprintf("disks[%d].", i)
		seen[at+"size"], seen[at+"datastoreId"], seen[at+"serial"] = drive.GiB(), drive.Storage(), drive.Options["serial"]
		if drive.File == "" {
			seen[at+"interface"] = ""
		}
	}
	live := provider.Clone(state)
	for _, d := range disksOf(live) {
		delete(d, "speed")
	}
	for text, value := range seen {
		if path, err := resource.ParsePropertyPath(text); err == nil {
			path.Add(resource.NewProperty(live), resource.NewPropertyValue(value))
		}
	}
	return live
}

// deviceSlots says how many slots of each kind the plugin knows.
var deviceSlots = map[string]int{"hostpci": 16, "usb": 4}

// changeDevices adds to changes. Any change to a kind of device also empties
// every slot of that kind that is not in the plan, whoever filled it.
func changeDevices(before, after, changes form) (changed bool) {
	for kind, count := range deviceSlots {
		var slots []string
		for i := range count {
			slots = append(slots, fmt.Sprint(kind, i))
		}
		if !slices.ContainsFunc(slots, func(slot string) bool { return before[slot] != after[slot] }) {
			continue
		}
		changed = true
		for _, slot := range slots {
			if changes[slot] = after[slot]; after[slot] == "" {
				changes.remove(slot)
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
