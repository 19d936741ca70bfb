package settings

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Secret is a value that must not be printed. Read from a stack file without
// Pulumi, it is set but empty.
type Secret struct {
	// value is a pointer so that no formatting verb can reach the text.
	value *string
}

// NewSecret wraps a secret's text.
func NewSecret(text string) Secret { return Secret{value: &text} }

// IsSet reports whether the stack has this secret.
func (s Secret) IsSet() bool { return s.value != nil }

// Reveal returns the secret's text.
func (s Secret) Reveal() string {
	if s.value == nil {
		return ""
	}
	return *s.value
}

func (Secret) String() string { return "[secret]" }

// Range is a run of IPv4 addresses, both ends included.
type Range struct{ First, Last netip.Addr }

// Contains reports whether addr is in the range.
func (r Range) Contains(addr netip.Addr) bool {
	return r.First.IsValid() && r.First.Compare(addr) <= 0 && addr.Compare(r.Last) <= 0
}

func (r Range) String() string { return r.First.String() + "-" + r.Last.String() }

// UnmarshalText reads first-last, a CIDR, or one address.
func (r *Range) UnmarshalText(text []byte) error {
	s := strings.ReplaceAll(string(text), "–", "-")
	if strings.Contains(s, "/") {
		prefix, err := parsePrefix(s)
		if err != nil {
			return err
		}
		*r = Range{prefix.Addr(), lastAddr(prefix)}
		return nil
	}
	from, to, isRange := strings.Cut(s, "-")
	if !isRange {
		to = from
	}
	from, to = strings.TrimSpace(from), strings.TrimSpace(to)
	if !strings.Contains(to, ".") { // 192.168.1.53-60
		to = from[:strings.LastIndex(from, ".")+1] + to
	}
	first, errFirst := ParseAddr(from)
	last, errLast := ParseAddr(to)
	if errFirst != nil || errLast != nil {
		return errors.New("is not a range of IPv4 addresses; write it as 192.168.1.20-192.168.1.30 or as a CIDR")
	}
	if last.Less(first) {
		return errors.New("ends before it starts; put the lower address first")
	}
	*r = Range{first, last}
	return nil
}

// ParseAddr reads one IPv4 address.
func ParseAddr(s string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(s)
	if err != nil || !addr.Is4() {
		return netip.Addr{}, errors.New("is not an IPv4 address; write four numbers, such as 192.168.1.10")
	}
	return addr, nil
}

// parseHost also takes an address as Proxmox shows it, with the prefix length of its subnet.
func parseHost(s string, subnet netip.Prefix) (netip.Addr, error) {
	prefix, err := netip.ParsePrefix(s)
	switch {
	case err != nil || !prefix.Addr().Is4():
		return ParseAddr(s)
	case subnet.IsValid() && prefix.Bits() != subnet.Bits():
		return netip.Addr{}, fmt.Errorf("has another prefix length than network.cidr %s; correct one, or write %s", subnet, prefix.Addr())
	}
	return prefix.Addr(), nil
}

func parsePrefix(s string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(strings.ReplaceAll(s, " ", ""))
	if err != nil || !prefix.Addr().Is4() {
		return netip.Prefix{}, errors.New("is not an IPv4 CIDR; write it as 192.168.1.0/24")
	}
	if prefix != prefix.Masked() {
		return netip.Prefix{}, fmt.Errorf("does not start at the beginning of its subnet; write %s", prefix.Masked())
	}
	return prefix, nil
}

func lastAddr(prefix netip.Prefix) netip.Addr {
	b := prefix.Addr().As4()
	binary.BigEndian.PutUint32(b[:], binary.BigEndian.Uint32(b[:])|math.MaxUint32>>prefix.Bits())
	return netip.AddrFrom4(b)
}

// Memory is a size in MiB. GB and GiB mean the same here, as they do in Proxmox.
type Memory int

// UnmarshalText reads 8GB, 8Gi or 8192.
func (m *Memory) UnmarshalText(text []byte) error {
	n, err := parseSize(string(text), 1, "MiB")
	*m = Memory(n)
	return err
}

// Quantity is the size as Kubernetes writes it.
func (m Memory) Quantity() string { return strconv.Itoa(int(m)) + "Mi" }

// DiskSize is a size in GiB. GB and GiB mean the same here, as they do in Proxmox.
type DiskSize int

// UnmarshalText reads 40GB, 40Gi or 40.
func (d *DiskSize) UnmarshalText(text []byte) error {
	n, err := parseSize(string(text), 1<<10, "GiB")
	*d = DiskSize(n)
	return err
}

// Quantity is the size as Kubernetes writes it.
func (d DiskSize) Quantity() string { return strconv.Itoa(int(d)) + "Gi" }

var sizePattern = regexp.MustCompile(`^(\d{1,9}(?:\.\d{1,3})?)\s*(?:([mgt])i?b?)?$`)

// parseSize returns a whole number of units, where a unit is unitMiB and is what a bare number counts.
func parseSize(text string, unitMiB float64, unit string) (int, error) {
	m := sizePattern.FindStringSubmatch(strings.ToLower(text))
	if m == nil {
		return 0, fmt.Errorf("is not a size; write it as 8GB, 8Gi or a number of %s", unit)
	}
	n, err := strconv.ParseFloat(m[1], 64)
	if scale, ok := map[string]float64{"m": 1, "g": 1 << 10, "t": 1 << 20}[m[2]]; ok {
		n = n * scale / unitMiB
	}
	if err != nil || n < 1 || n > math.MaxInt32 || n != math.Trunc(n) {
		return 0, fmt.Errorf("must be a whole number of %s, from 1 to %d", unit, math.MaxInt32)
	}
	return int(n), nil
}

var daysPattern = regexp.MustCompile(`^\d{1,5}d$`)

func parseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	if days, err := strconv.Atoi(strings.TrimSuffix(text, "d")); err == nil && daysPattern.MatchString(text) {
		return time.Duration(days) * 24 * time.Hour, nil
	}
	if strings.Trim(text, "0123456789") == "" {
		text += "s"
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return 0, errors.New("is not a length of time; write it as 90s, 15m, 12h or 30d")
	}
	return duration, nil
}
