package vm

import (
	"fmt"
	"slices"

	"coldstart/components/record"
)

// After its creation, an update changes only a VM's name, cores, CPU type, memory,
// protection, power, listed devices, guest agent and the number and size of its disks. The rest belongs to its
// owner. Once a refresh has read an owner's change, the plugin would otherwise
// undo it, at worst by deleting a device or the whole VM.
var (
	// The plugin replaces the VM to change any of these, or a part of one.
	replacing = []string{"nodeName", "amdSev", "clone", "efiDisk", "tpmState", "initialization"}

	ownersSettings = []string{
		"acpi", "audioDevice", "bios", "bootOrders", "description", "hookScriptFileId", "hotplug",
		"keyboardLayout", "kvmArguments", "macAddresses", "machine", "networkDevices", "numas", "operatingSystem", "poolId", "rngs",
		"scsiHardware", "serialDevices", "smbios", "startup", "tabletDevice", "tags", "template", "vga", "virtiofs", "watchdog",
		"cpu.affinity", "cpu.architecture", "cpu.flags", "cpu.hotplugged", "cpu.limit", "cpu.numa", "cpu.sockets", "cpu.units",
		"memory.floating", "memory.hugepages", "memory.keepHugepages", "memory.shared",
	}

	// The plugin plans to read these outputs again, on every preview, once a network card has been added by hand.
	networkOutputs = []string{"ipv4Addresses", "ipv6Addresses", "networkInterfaceNames"}

	// The plugin reports these as changed on every preview.
	unstableDiskSettings = []string{"speed", "fileFormat"}

	// Any change to any disk makes the plugin detach the disks that were added by hand.
	ownersDiskSettings = []string{"aio", "backup", "cache", "datastoreId", "discard", "fileId", "iothread", "queues", "replicate", "serial", "ssd"}
)

// ignoredChanges returns the paths of the plugin's inputs that this update leaves as they are.
func (a Args) ignoredChanges() []string {
	ignored := slices.Concat(replacing, ownersSettings, networkOutputs, []string{"disks[0].importFrom"})
	// The host's physical drive prevents migration. Ejecting it needs no restart.
	if !a.hardware().HasPhysicalCD() {
		ignored = append(ignored, "cdrom")
	}
	if !a.editsAgent() {
		ignored = append(ignored, "agent")
	}
	if !a.editsPCI() {
		ignored = append(ignored, "hostpcis")
	}
	if !a.editsUSB() {
		ignored = append(ignored, "usbs")
	}
	for i, disk := range a.allDisks() {
		settings := unstableDiskSettings
		if drive := a.currentDrive(i); drive != nil {
			settings = slices.Concat(settings, ownersDiskSettings)
			if drive.GiB >= disk.GiB { // it may have been grown by hand, and cannot shrink
				settings = append(settings, "size")
			}
		} else if a.Current != nil { // the engine warns of ignored paths in a disk that is being added
			continue
		}
		for _, setting := range settings {
			ignored = append(ignored, fmt.Sprintf("disks[%d].%s", i, setting))
		}
	}
	return ignored
}

// currentDrive returns the VM's disk number i, or nil if that is yet to be made.
func (a Args) currentDrive(i int) *record.Drive {
	if i >= len(a.hardware().Drives) || a.Current.Drives[i].Interface != slot(i) {
		return nil
	}
	return &a.Current.Drives[i]
}

// MissingDisks returns the slots of the disks that state lists, and that the last refresh did not find.
func (a Args) MissingDisks() (slots []string) {
	for i := range a.allDisks() {
		if i < len(a.hardware().Drives) && a.currentDrive(i) == nil {
			slots = append(slots, slot(i))
		}
	}
	return slots
}

// allDisks are the root disk and then the data disks.
func (a Args) allDisks() []record.Disk { return slices.Concat([]record.Disk{a.Root}, a.Disks) }

func slot(i int) string { return fmt.Sprint("scsi", i) }
