// Package proxmox stands in for a Proxmox cluster and for the proxmoxve plugin.
// The plugin reaches the API over HTTPS with the stack's token. Paths are
// Proxmox's own, but a VM's settings travel in the plugin's shape.
package proxmox

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// VM is the part of a VmLegacy's inputs that the lab acts on.
type VM struct {
	NodeName          string   `json:"nodeName"`
	VMID              int      `json:"vmId"`
	Name              string   `json:"name"`
	Tags              []string `json:"tags"`
	Protection        bool     `json:"protection"`
	Started           *bool    `json:"started"`
	OnBoot            *bool    `json:"onBoot"`
	StopOnDestroy     bool     `json:"stopOnDestroy"`
	RebootAfterUpdate *bool    `json:"rebootAfterUpdate"`
	CPU               struct {
		Type  string `json:"type"`
		Cores int    `json:"cores"`
	} `json:"cpu"`
	Memory struct {
		Dedicated int `json:"dedicated"`
	} `json:"memory"`
	Agent struct {
		Enabled   bool `json:"enabled"`
		WaitForIP struct {
			Disabled bool `json:"disabled"`
		} `json:"waitForIp"`
	} `json:"agent"`
	Disks          []Disk `json:"disks"`
	NetworkDevices []struct {
		Bridge string `json:"bridge"`
	} `json:"networkDevices"`
	SerialDevices []struct {
		Device string `json:"device"`
	} `json:"serialDevices"`
	Initialization struct {
		IPConfigs []struct {
			IPv4 struct {
				Address netip.Prefix `json:"address"`
				Gateway netip.Addr   `json:"gateway"`
			} `json:"ipv4"`
		} `json:"ipConfigs"`
		UserAccount struct {
			Username string   `json:"username"`
			Keys     []string `json:"keys"`
		} `json:"userAccount"`
	} `json:"initialization"`
}

// Disk is one of a VM's disks.
type Disk struct {
	Interface   string `json:"interface"`
	DatastoreID string `json:"datastoreId"`
	Size        int    `json:"size"`
	ImportFrom  string `json:"importFrom"`
	Serial      string `json:"serial"`
}

func (d Disk) slot() int {
	slot, _ := strconv.Atoi(strings.TrimPrefix(d.Interface, "scsi"))
	return slot
}

var (
	namePattern   = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)
	tagPattern    = regexp.MustCompile(`^(?i)[a-z0-9_][a-z0-9_+.-]*$`)
	slotPattern   = regexp.MustCompile(`^scsi(1?[0-9]|2[0-5])$`)
	serialPattern = regexp.MustCompile(`^[\w.-]{0,20}$`)
	userPattern   = regexp.MustCompile(`^[a-z_][a-z0-9_-]*$`)
)

// validate refuses what Proxmox would, and what would leave a real VM unreachable.
func (vm VM) validate() error {
	var problems []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	require(vm.VMID >= 100 && vm.VMID <= 999999999, "vmid: %d is not between 100 and 999999999", vm.VMID)
	require(namePattern.MatchString(vm.Name), "name: %q does not look like a valid DNS name", vm.Name)
	for _, tag := range vm.Tags {
		require(tagPattern.MatchString(tag), "tags: invalid characters in tag %q", tag)
	}
	slots := map[string]bool{}
	for _, disk := range vm.Disks {
		require(slotPattern.MatchString(disk.Interface) && !slots[disk.Interface], "disks: %q is not a free SCSI slot", disk.Interface)
		require(serialPattern.MatchString(disk.Serial), "%s.serial: %q must be at most 20 plain characters", disk.Interface, disk.Serial)
		slots[disk.Interface] = true
	}
	require(vm.image() != "", "the VM has no disk with importFrom, so it would not boot")
	require(len(vm.SerialDevices) > 0, "the VM has no serial device, so the cloud image would panic when its disk grows")
	require(len(vm.NetworkDevices) > 0, "the VM has no network device")
	require(!vm.Agent.Enabled || vm.Agent.WaitForIP.Disabled, "timeout while waiting for the QEMU agent, which the cloud image lacks")
	init := vm.Initialization
	require(len(init.IPConfigs) > 0 && init.IPConfigs[0].IPv4.Address.IsValid() && init.IPConfigs[0].IPv4.Gateway.IsValid(),
		"cloud-init has no static address and gateway, and the lab has no DHCP")
	require(userPattern.MatchString(init.UserAccount.Username) && len(init.UserAccount.Keys) > 0, "cloud-init has no valid user with a key")
	return errors.Join(problems...)
}

// validateChange refuses what Proxmox cannot do to an existing VM.
func (vm VM) validateChange(to VM) error {
	for _, old := range vm.Disks {
		i := slices.IndexFunc(to.Disks, func(d Disk) bool { return d.Interface == old.Interface })
		switch {
		case i < 0 && vm.Protection && to.Protection:
			return fmt.Errorf("can't remove drive '%s' - protection mode enabled", old.Interface)
		case i >= 0 && to.Disks[i].Size < old.Size:
			return fmt.Errorf("cannot shrink %s from %d to %d GB: shrinking disks is not supported", old.Interface, old.Size, to.Disks[i].Size)
		}
	}
	return to.validate()
}

func (vm VM) image() string {
	for _, disk := range vm.Disks {
		if disk.ImportFrom != "" {
			return disk.ImportFrom
		}
	}
	return ""
}

// Setting is one row of a VM's pending configuration.
type Setting struct {
	Key     string `json:"key"`
	Value   string `json:"value"`
	Pending string `json:"pending,omitempty"`
}

// pending lists the settings that a running VM takes up only at its next start.
func pending(running, wanted VM) []Setting {
	rows := func(vm VM) []Setting {
		return []Setting{
			{Key: "name", Value: wanted.Name},
			{Key: "cores", Value: strconv.Itoa(cmp.Or(vm.CPU.Cores, 1))},
			{Key: "cpu", Value: cmp.Or(vm.CPU.Type, "qemu64")},
			{Key: "memory", Value: strconv.Itoa(cmp.Or(vm.Memory.Dedicated, 512))},
		}
	}
	now := rows(running)
	for i, next := range rows(wanted) {
		if next.Value != now[i].Value {
			now[i].Pending = next.Value
		}
	}
	return now
}

func enabled(option *bool) bool { return option == nil || *option }
