package catalog

import (
	"regexp"
	"strconv"
	"strings"

	"coldstart/internal/settings"
)

// format is a kind of text value. The patterns go into the JSON Schema too, so
// they keep to what Go and JavaScript read alike.
type format struct {
	pattern *regexp.Regexp
	want    string
	// variables lets the value hold ${TOKEN}s; it is then matched once for each stack.
	variables bool
}

const dnsLabel = `[a-z]([a-z0-9-]{0,38}[a-z0-9])?`

var formats = map[string]format{
	"name": {regexp.MustCompile(`^` + dnsLabel + `$`),
		"a name: up to 40 lower-case letters, digits and hyphens, starting with a letter", false},
	"portName": {regexp.MustCompile(`^[a-z](-?[a-z0-9]){0,14}$`),
		"a port's name: up to 15 lower-case letters, digits and single hyphens", false},
	"variable": {regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`),
		"the name of an environment variable", false},
	"secret": {regexp.MustCompile(`^(generate|ask|(from|secret):[a-z0-9][a-z0-9.-]*/[A-Za-z0-9_.-]+)$`),
		"generate, ask, from:APP/NAME or secret:NAME/KEY; the value itself never goes in a definition", false},
	"host": {regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`),
		"one lower-case label, such as wiki; the stack's domain is added, and its certificate covers no deeper name", true},
	"image": {regexp.MustCompile(`^[a-z0-9][a-z0-9._:/-]*(:[A-Za-z0-9_][A-Za-z0-9._-]*|(:[A-Za-z0-9_][A-Za-z0-9._-]*)?@sha256:[a-f0-9]{64})$`),
		"an image with a tag or digest, such as postgres:17.6", true},
	"size": {regexp.MustCompile(`^([0-9]*\.?[0-9]*[1-9][0-9]*(?:\.0*)?) ?([MGTmgt])[iI]?[Bb]?$`),
		"a size with a unit, such as 512Mi or 5Gi", true},
	"cpu": {regexp.MustCompile(`^([0-9]+m|[0-9]+(\.[0-9]{1,3})?)$`),
		"an amount of CPU, such as 250m or 1.5", true},
	"path": {regexp.MustCompile(`^/[^\s'"\\]*$`),
		"a path that starts with /, with no spaces or quotes", true},
	"redirect": {regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*:)?/[^\s'"\\]*$`),
		"a path that starts with /, or a URI such as app.example:///callback, with no spaces or quotes", true},
	"subnet": {regexp.MustCompile(`^[0-9]{1,3}(\.[0-9]{1,3}){3}(/[0-9]{1,2})?$`), "an IPv4 address, or a subnet such as 192.168.1.0/24", true},
	"nfs":    {regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*:/([^/].*)?$`), "a share, as server:/path", true},
	"schedule": {regexp.MustCompile(`^(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|[0-9A-Za-z*?/,-]+( +[0-9A-Za-z*?/,-]+){4})$`),
		`five cron fields, such as "0 3 * * *"`, true},
	"device": {settings.DeviceNamePattern, "a name from a node's pci or usb list, such as igpu; a path in /dev is not needed", false},
	"stack":  {regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,28}[a-z0-9])?$`), "a stack's name", false},
	"origin": {regexp.MustCompile(`^https?://[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?(:[0-9]{1,5})?/?$`),
		"a server's URL with no path, such as https://nas.lan:5001", false},
	"address": {regexp.MustCompile(`^(pool ?\+ ?[0-9]{1,3}|[0-9]{1,3}(\.[0-9]{1,3}){3})$`),
		"an IPv4 address, or pool+N for the load-balancer pool's first address plus N", true},
	"repository": {regexp.MustCompile(`^(https|oci)://[^\s/]+\S*$`), "an https:// or oci:// URL", false},
	"url":        {regexp.MustCompile(`^https?://[^\s/]+\S*$`), "an http:// or https:// URL", true},
	// oauth2-proxy reads its list of groups as CSV.
	"group": {regexp.MustCompile(`^[^,"\x00-\x1f]+$`), "a group's name, with no comma or double quote", true},
	"word":  {regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._+-]*$`), "one exact name or version", true},
}

// quantity spells a size as Kubernetes does. As in the stack's settings, GB means GiB.
func quantity(size string) string {
	m := formats["size"].pattern.FindStringSubmatch(size)
	if m == nil {
		return size
	}
	return m[1] + strings.ToUpper(m[2]) + "i"
}

// smaller reports whether size a is below size b. One that is unset or holds a variable is neither.
func smaller(a, b string) bool {
	x, y := mebibytes(a), mebibytes(b)
	return x > 0 && x < y
}

func mebibytes(size string) float64 {
	m := formats["size"].pattern.FindStringSubmatch(size)
	if m == nil {
		return 0
	}
	n, _ := strconv.ParseFloat(m[1], 64) // the pattern admits only numbers
	return n * map[string]float64{"M": 1, "G": 1 << 10, "T": 1 << 20}[strings.ToUpper(m[2])]
}
