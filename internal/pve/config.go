package pve

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Config is a guest's configuration under Proxmox's own keys, with its pending changes applied.
type Config map[string]string

// UnmarshalJSON implements json.Unmarshaler. Proxmox sends some values as numbers.
func (c *Config) UnmarshalJSON(text []byte) error {
	var values map[string]json.RawMessage
	if err := json.Unmarshal(text, &values); err != nil {
		return err
	}
	*c = Config{}
	for key, raw := range values {
		var value string
		if json.Unmarshal(raw, &value) != nil {
			value = string(raw)
		}
		(*c)[key] = value
	}
	return nil
}

func (g Guest) configPath() string {
	return fmt.Sprintf("%s/%s/%d/config", hostPath(g.Host), url.PathEscape(cmp.Or(g.Type, "qemu")), g.ID)
}

// Config reads a guest's configuration from its host.
func (c Client) Config(ctx context.Context, g Guest) (Config, error) {
	return get[Config](ctx, c, g.configPath())
}

// Configure sets the keys of changes on a guest, and leaves its other keys alone.
func (c Client) Configure(ctx context.Context, g Guest, changes Config) error {
	form := url.Values{}
	for key, value := range changes {
		form.Set(key, value)
	}
	if _, err := c.send(ctx, http.MethodPut, g.configPath(), form); err != nil {
		return fmt.Errorf("PUT %s: %w", g.configPath(), err)
	}
	return nil
}

var (
	driveKey   = regexp.MustCompile(`^(ide|sata|scsi|virtio)\d+$`)
	unusedKey  = regexp.MustCompile(`^unused\d+$`)
	addressKey = regexp.MustCompile(`^(net|ipconfig)\d+$`)
	cardKey    = regexp.MustCompile(`^net\d+$`)
	macAddress = regexp.MustCompile(`(?i)([0-9a-f]{2}:){5}[0-9a-f]{2}`)
)

// keys returns those that match, sorted.
func (c Config) keys(pattern *regexp.Regexp) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c)), func(key string) bool { return !pattern.MatchString(key) })
}

// option returns one option of a value such as "local-lvm:vm-100-disk-0,size=40G".
// The first option may be written without its name, and is then called unnamed.
func (c Config) option(key, name, unnamed string) string {
	for part := range strings.SplitSeq(c[key], ",") {
		found, value, named := strings.Cut(part, "=")
		if !named {
			found, value = unnamed, part
		}
		if found == name {
			return value
		}
	}
	return ""
}

// Addresses returns the static IPv4 addresses of a container's cards, or of a VM's cloud-init settings.
func (c Config) Addresses() []netip.Addr {
	var addresses []netip.Addr
	for _, key := range c.keys(addressKey) {
		if prefix, err := netip.ParsePrefix(c.option(key, "ip", "")); err == nil {
			addresses = append(addresses, prefix.Addr())
		}
	}
	return addresses
}

// Cards returns the MAC address of each network card, by its slot.
func (c Config) Cards() map[string]string {
	cards := map[string]string{}
	for _, slot := range c.keys(cardKey) {
		cards[slot] = macAddress.FindString(c[slot])
	}
	return cards
}

// PhysicalDrives returns the slots that pass the host's CD drive through. Proxmox cannot migrate a VM that has one.
func (c Config) PhysicalDrives() []string {
	return slices.DeleteFunc(c.keys(driveKey), func(slot string) bool { return c.option(slot, "file", "file") != "cdrom" })
}

// ForeignDisks returns the slots of the disks that were added by hand. The
// stack's own are the root disk in scsi0 and, from scsi1 on, the data disks,
// whose serial numbers are given in order.
func (c Config) ForeignDisks(serials []string) []string {
	own := map[string]bool{"scsi0": true}
	for i, serial := range serials {
		slot := fmt.Sprint("scsi", i+1)
		own[slot] = c.option(slot, "serial", "file") == serial
	}
	return slices.DeleteFunc(c.keys(driveKey), func(slot string) bool { return own[slot] || c.option(slot, "media", "file") == "cdrom" })
}

// UnusedDisks returns the slots of the disks that are detached. They still belong to the VM, and are deleted with it.
func (c Config) UnusedDisks() []string { return c.keys(unusedKey) }

// Protected reports whether Proxmox refuses to delete the guest.
func (c Config) Protected() bool { return c["protection"] == "1" }

// SSHKeys returns the public keys that cloud-init authorises at a first boot.
func (c Config) SSHKeys() []string {
	text, _ := url.PathUnescape(c["sshkeys"])
	var keys []string
	for line := range strings.Lines(text) {
		if key := strings.TrimSpace(line); key != "" {
			keys = append(keys, key)
		}
	}
	return keys
}

// EncodeSSHKeys returns the value of sshkeys. Proxmox wants it percent-encoded, and refuses a plus sign.
func EncodeSSHKeys(keys []string) string {
	return strings.ReplaceAll(url.QueryEscape(strings.Join(keys, "\n")), "+", "%20")
}
