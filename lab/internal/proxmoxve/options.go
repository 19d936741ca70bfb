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

	"coldstart/lab/internal/provider"
	"coldstart/lab/internal/proxmox"
)

// vm is the part of a VM's inputs, or of its state, that the stand-in acts on.
type vm struct {
	NodeName, Name, Description, SCSIHardware, PoolID string
	VMID                                              int
	Tags, BootOrders                                  []string
	Protection                                        bool
	Started, OnBoot, RebootAfterUpdate                *bool
	PurgeOnDestroy, DeleteUnreferencedDisksOnDestroy  *bool

	Agent struct {
		Enabled   bool
		WaitForIP struct{ Disabled bool }
	}
	CPU struct {
		Type  string
		Cores int
	}
	Memory          struct{ Dedicated int }
	OperatingSystem struct{ Type string }
	CDROM           struct{ FileID, Interface string }
	Disks           []disk
	NetworkDevices  []struct {
		Bridge, Model, MACAddress string
		VLANID, MTU               int
	}
	SerialDevices []struct{ Device string }
	HostPCIs      []struct {
		Device, Mapping string
		PCIe, ROMBAR    bool
	}
	USBs           []struct{ Mapping string }
	Initialization struct {
		DatastoreID string
		DNS         struct {
			Domain  string
			Servers []string
		}
		IPConfigs []struct {
			IPv4 struct{ Address, Gateway string }
		}
		UserAccount struct {
			Username string
			Keys     []string
		}
	}
}

type disk struct {
	Interface, DatastoreID, ImportFrom, Serial, Discard string
	Size                                                int
	IOThread                                            bool
}

func (v vm) path() string { return fmt.Sprintf("/nodes/%s/qemu/%d", v.NodeName, v.VMID) }

// enabled is for the switches that are on by default.
func enabled(option *bool) bool { return option == nil || *option }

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
	if v.CDROM.Interface != "" {
		// With no file, this is the host's physical drive.
		f[v.CDROM.Interface] = "file=" + cmp.Or(v.CDROM.FileID, "cdrom") + ",media=cdrom"
	}
	for i, ip := range init.IPConfigs {
		p := proxmox.Properties{"gw": ip.IPv4.Gateway, "ip": ip.IPv4.Address}
		maps.DeleteFunc(p, func(_, value string) bool { return value == "" })
		f[fmt.Sprint("ipconfig", i)] = p.String()
	}
	for i, serial := range v.SerialDevices {
		f[fmt.Sprint("serial", i)] = cmp.Or(serial.Device, "socket")
	}
	for _, device := range v.HostPCIs {
		f[device.Device] = "mapping=" + device.Mapping + ",pcie=" + flag(device.PCIe) + ",rombar=" + flag(device.ROMBAR) + ",x-vga=0"
	}
	for i, device := range v.USBs {
		f[fmt.Sprint("usb", i)] = "mapping=" + device.Mapping + ",usb3=0"
	}
	for i, device := range v.NetworkDevices {
		p := proxmox.Properties{"model": cmp.Or(device.Model, "virtio"), "bridge": cmp.Or(device.Bridge, "vmbr0")}
		p["macaddr"], p["tag"], p["mtu"] = device.MACAddress, strconv.Itoa(device.VLANID), strconv.Itoa(device.MTU)
		maps.DeleteFunc(p, func(_, value string) bool { return value == "" || value == "0" })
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
	maps.DeleteFunc(p, func(_, value string) bool { return value == "" })
	return p.String()
}

func disksOf(props provider.Properties) (disks []provider.Properties) {
	if !props["disks"].IsArray() {
		return nil
	}
	for _, d := range props["disks"].ArrayValue() {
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
		"tags": splitList(config["tags"]), "protection": config["protection"] == "1", "onBoot": config["onboot"] == "1",
		"bootOrders": splitList(proxmox.ParseProperties(config["boot"], "")["order"]),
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
