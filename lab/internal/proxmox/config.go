package proxmox

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

func whole(pattern string) *regexp.Regexp { return regexp.MustCompile(`^(?:` + pattern + `)$`) }

const cloudInitOptions = `cicustom|cipassword|citype|ciuser|ciupgrade|nameserver|searchdomain|sshkeys|ipconfig\d+`

var (
	// Changing an option takes any one of its privileges. Those of a drive depend on what it holds.
	optionsByPrivileges = map[string]*regexp.Regexp{
		"VM.Config.CPU":                         whole(`cores|cpu|cpulimit|cpuunits|numa\d*|smp|sockets|vcpus`),
		"VM.Config.Memory":                      whole(`memory|balloon|shares`),
		"VM.Config.HWType":                      whole(`acpi|hotplug|kvm|machine|scsihw|smbios1|tablet|vga|watchdog|audio0|rng0|serial[0-3]`),
		"VM.Config.Options":                     whole(`agent|autostart|bios|description|keyboard|localtime|name|onboot|ostype|protection|reboot|startdate|startup|tdf|template|tags`),
		"VM.Config.Disk":                        whole(`boot|bootdisk|efidisk0|tpmstate0|unused\d+`),
		"VM.Config.Network":                     whole(`net\d+`),
		"VM.Config.Cloudinit VM.Config.Network": whole(cloudInitOptions),
	}
	rootOptions = whole(`affinity|amd-sev|arch|args|hookscript|hugepages|ivshmem|keephugepages|vmgenid`)
	// liveOptions reach a running VM at once, with Proxmox's default of hotplug: disk,network,usb.
	liveOptions    = whole(`description|name|onboot|protection|shares|startup|tags|tablet|cpuunits|cpulimit|net\d+|usb\d+|unused\d+|` + cloudInitOptions)
	integerOptions = whole(`acpi|autostart|balloon|ciupgrade|cores|cpuunits|kvm|localtime|numa|onboot|protection|reboot|shares|smp|sockets|tablet|tdf|template|vcpus`)

	driveProperties = whole(`aio|backup|cache|discard|format|import-from|(iops|mbps)(_rd|_wr)?(_max)?|iothread|media|queues|replicate|ro|serial|shared|size|ssd`)
	pciProperties   = whole(`host|mapping|mdev|pcie|rombar|romfile|x-vga|legacy-igd|driver|(sub-)?(vendor|device)-id`)
	usbProperties   = whole(`host|mapping|usb3`)
	digits          = whole(`\d+`)
	macPattern      = regexp.MustCompile(`(?i)([0-9a-f]{2}:){5}[0-9a-f]{2}`)
	formats         = map[string]*regexp.Regexp{
		"name":    whole(`([a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?\.)*[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?`),
		"tags":    whole(`(?i)([a-z0-9_][a-z0-9_+.-]*([;, ]+|$))*`),
		"sshkeys": whole(`[-%a-zA-Z0-9_.!~*'()]*`),
		"memory":  whole(`(current=)?\d+`),
	}
)

func privilegesFor(option string) []string {
	for privileges, names := range optionsByPrivileges {
		if names.MatchString(option) {
			return strings.Fields(privileges)
		}
	}
	return nil
}

func isOption(name string) bool {
	return privilegesFor(name) != nil || drivePattern.MatchString(name) || rootOptions.MatchString(name) || deviceOptions.MatchString(name)
}

// checkOption refuses a value that Proxmox's schema would.
func checkOption(name, value string) error {
	switch {
	case !isOption(name):
		return badParameter(name, notInSchema)
	case integerOptions.MatchString(name) && !digits.MatchString(value):
		return badParameter(name, "type check ('integer') failed - got '%s'", value)
	case formats[name] != nil && !formats[name].MatchString(value):
		return badParameter(name, "invalid format - '%s'", value)
	case deviceOptions.MatchString(name):
		m := mappingIn(name, value) // Proxmox looks the mapping up only when it plugs the device in.
		if m.name != "" && !mappingName.MatchString(m.name) {
			return badParameter(name, "invalid format - invalid configuration ID '%s'", m.name)
		}
		return checkProperties(name, ParseProperties(value, "host"), either(m.kind == "pci", pciProperties, usbProperties))
	case name == "sshkeys":
		for _, line := range sshKeys(value) {
			if _, _, _, _, err := ssh.ParseAuthorizedKey([]byte(line)); err != nil {
				return errors.New("SSH public key validation error")
			}
		}
	case drivePattern.MatchString(name):
		d := ParseDrive(value)
		if len(d.Options["serial"]) > 60 {
			return badParameter(name, "invalid format - serial: value may only be 60 characters long")
		}
		if d.Options["import-from"] != "" && d.File != d.Storage()+":0" {
			return badParameter(name, "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>")
		}
		return checkProperties(name, d.Options, driveProperties)
	}
	return nil
}

func checkProperties(option string, p Properties, known *regexp.Regexp) error {
	for key := range p {
		if !known.MatchString(key) {
			return badParameter(option, "invalid format - %s: %s", key, notInSchema)
		}
	}
	return nil
}

// SplitList returns the items of an option such as tags.
func SplitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(",; ", r) })
}

// BootOrder returns the devices in the option boot.
func BootOrder(option string) []string { return SplitList(ParseProperties(option, "")["order"]) }

// next returns the configuration with its pending changes.
func (v *vm) next() map[string]string {
	config := maps.Clone(v.config)
	maps.Copy(config, v.pending)
	maps.DeleteFunc(config, func(_, value string) bool { return value == "" })
	return config
}

// configure sets and deletes options. Each change is pending first, and takes effect if it can.
func (v *vm) configure(set map[string]string, remove []string) error {
	order := BootOrder(v.next()["boot"])
	reorder := func(devices []string) {
		order, v.pending["boot"] = devices, "order="+strings.Join(devices, ";")
	}
	for _, option := range remove {
		isDrive := drivePattern.MatchString(option) || strings.HasPrefix(option, "unused")
		if isDrive && v.next()[option] != "" && v.config["protection"] == "1" {
			return fmt.Errorf("can't remove drive '%s' - protection mode enabled", option)
		}
		if v.pending[option] = ""; slices.Contains(order, option) {
			reorder(slices.DeleteFunc(order, func(device string) bool { return device == option }))
		}
	}
	for _, option := range slices.Sorted(maps.Keys(set)) {
		value := set[option]
		switch {
		case drivePattern.MatchString(option):
			d, err := v.provide(ParseDrive(value))
			if err != nil {
				return err
			}
			if value = d.String(); d.IsCDROM() && !d.IsCloudInit() && len(order) > 0 && !slices.Contains(order, option) && set["boot"] == "" {
				reorder(append(order, option))
			}
		case option == "tags":
			value = strings.Join(slices.Compact(slices.Sorted(slices.Values(SplitList(value)))), ";")
		case strings.HasPrefix(option, "net"):
			value = withMAC(value)
		}
		v.pending[option] = value
	}
	return v.applyPending()
}

// withMAC writes a network device as Proxmox keeps it, with its model as the name of its address.
func withMAC(value string) string {
	p, mac := ParseProperties(value, "model"), macPattern.FindString(value)
	if p["model"] == "" {
		return value
	}
	if mac == "" {
		mac = fmt.Sprintf("BC:24:11:%02X:%02X:%02X", rand.N(256), rand.N(256), rand.N(256))
	}
	model := p["model"]
	delete(p, "model")
	delete(p, "macaddr")
	return model + "=" + mac + "," + p.String()
}

// applyPending applies what it can: everything, unless the VM is running.
func (v *vm) applyPending() error {
	running, disksChanged := v.running(), false
	for option, value := range v.pending {
		old := v.config[option]
		if value != old && running && !hotplugs(option, old, value) {
			continue
		}
		if running && strings.HasPrefix(option, "net") && unplugs(old, value) {
			v.unplugged++
		}
		delete(v.pending, option)
		if v.config[option] = value; value == "" {
			delete(v.config, option)
		}
		if strings.HasPrefix(option, "unused") && value == "" {
			delete(v.host.volumes, old)
		}
		if !drivePattern.MatchString(option) || value == old {
			continue
		}
		disksChanged = true
		// A disk that is taken out keeps its volume.
		if d := ParseDrive(old); old != "" && !d.IsCDROM() && d.File != ParseDrive(value).File {
			number := 0
			for v.config[fmt.Sprint("unused", number)] != "" {
				number++
			}
			v.config[fmt.Sprint("unused", number)] = d.File
		}
	}
	if !disksChanged {
		return nil
	}
	return v.attachDisks()
}

// hotplugs reports whether a running VM can take a change.
func hotplugs(option, old, value string) bool {
	if !drivePattern.MatchString(option) {
		return liveOptions.MatchString(option)
	}
	from, to := ParseDrive(old), ParseDrive(value)
	switch {
	case from.IsCDROM() && to.IsCDROM():
		return true
	case from.File == to.File:
		return !slices.ContainsFunc([]string{"aio", "cache", "discard", "iothread", "queues", "ro", "ssd"},
			func(key string) bool { return from.Options[key] != to.Options[key] })
	}
	return strings.HasPrefix(option, "scsi") || strings.HasPrefix(option, "virtio")
}
