package proxmox

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Properties is an option's value in Proxmox's form: a=1,b=2.
type Properties map[string]string

// ParseProperties reads an option's value. A part with no name goes under defaultKey.
func ParseProperties(text, defaultKey string) Properties {
	p := Properties{}
	for part := range strings.SplitSeq(text, ",") {
		if key, value, named := strings.Cut(part, "="); named {
			p[key] = value
		} else if part != "" {
			p[defaultKey] = part
		}
	}
	return p
}

// String writes the properties that have a value, in the order of their names.
func (p Properties) String() string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(p)) {
		if p[key] != "" {
			parts = append(parts, key+"="+p[key])
		}
	}
	return strings.Join(parts, ",")
}

// Drive is a disk or a CD drive.
type Drive struct {
	// File is a volume id, STORAGE:GIB for a disk that is to be made, none, or the host's own drive.
	File    string
	Options Properties
}

// physicalDrive is the file of a CD drive that passes the host's own drive through.
const physicalDrive = "cdrom"

var (
	drivePattern   = regexp.MustCompile(`^(ide[0-3]|sata[0-5]|scsi([12]?\d|30)|virtio(\d|1[0-5]))$`)
	newDiskPattern = regexp.MustCompile(`^[^/:\s]+:(\d+)$`)
	sizePattern    = regexp.MustCompile(`^(\d+(?:\.\d+)?)([KMGT]?)$`)
)

// ParseDrive reads the value of an option such as scsi0.
func ParseDrive(text string) Drive {
	options := ParseProperties(text, "file")
	file := cmp.Or(options["file"], options["volume"])
	delete(options, "file")
	delete(options, "volume")
	return Drive{file, options}
}

func (d Drive) String() string { return strings.TrimSuffix(d.File+","+d.Options.String(), ",") }

// Storage is the storage that holds the drive.
func (d Drive) Storage() string { return strings.Split(d.File, ":")[0] }

// GiB is the drive's size.
func (d Drive) GiB() int { return int(parseSize(d.Options["size"]) >> 30) }

// IsCDROM is true for a cloud-init drive too.
func (d Drive) IsCDROM() bool { return d.Options["media"] == "cdrom" || d.IsCloudInit() }

// IsCloudInit reports whether this is the drive that Proxmox writes cloud-init's data to.
func (d Drive) IsCloudInit() bool {
	return strings.HasSuffix(strings.TrimSuffix(d.File, ".qcow2"), "cloudinit")
}

// drives returns the drives of a configuration, by slot.
func drives(config map[string]string) map[string]Drive {
	found := map[string]Drive{}
	for option, value := range config {
		if drivePattern.MatchString(option) {
			found[option] = ParseDrive(value)
		}
	}
	return found
}

// parseSize returns bytes.
func parseSize(text string) int64 {
	match := sizePattern.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	number, _ := strconv.ParseFloat(match[1], 64)
	return int64(number * float64(int64(1)<<(10*strings.Index(" KMGT", match[2]))))
}

func formatSize(size int64) string {
	unit := 0
	for ; unit < 4 && size%1024 == 0; unit++ {
		size /= 1024
	}
	return strings.TrimSpace(fmt.Sprintf("%d%c", size, " KMGT"[unit]))
}

// imageSize is the size of the disk inside a cloud image.
const imageSize = 3 << 30

// provide makes or finds a drive's volume, and returns the drive as the configuration keeps it.
func (v *vm) provide(d Drive) (Drive, error) {
	volumes, fresh := v.host.volumes, newDiskPattern.FindStringSubmatch(d.File)
	switch {
	case d.File == "none", d.File == physicalDrive:
		return d, nil
	case d.File == d.Storage()+":cloudinit":
		d = Drive{v.volumeID(d.Storage(), "cloudinit"), Properties{"media": "cdrom"}}
		return d, v.cluster.write(v.host, d.File, 4<<20)
	case fresh != nil:
		size := parseSize(fresh[1] + "G")
		if source := d.Options["import-from"]; source != "" {
			if size = imageSize; volumes[source] == 0 {
				return d, fmt.Errorf("cannot import from '%s' - could not get size of the volume on node '%s'", source, v.host.name)
			}
		}
		number := 0
		for volumes[v.volumeID(d.Storage(), fmt.Sprint("disk-", number))] != 0 {
			number++
		}
		d.File = v.volumeID(d.Storage(), fmt.Sprint("disk-", number))
		if err := v.cluster.write(v.host, d.File, size); err != nil {
			return d, err
		}
		delete(d.Options, "import-from")
		delete(d.Options, "format")
	case volumes[d.File] == 0:
		return d, fmt.Errorf("volume %s does not exist", d.File)
	}
	d.Options["size"] = formatSize(volumes[d.File])
	return d, nil
}

func (v *vm) volumeID(storage, name string) string {
	if s := v.cluster.storages[storage]; s != nil && s.directory {
		return fmt.Sprintf("%s:%d/vm-%[2]d-%s.qcow2", storage, v.id, name)
	}
	return fmt.Sprintf("%s:vm-%d-%s", storage, v.id, name)
}
