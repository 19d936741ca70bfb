package scaffold

import (
	"bytes"
	"cmp"
	_ "embed"
	"net/netip"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/settings"
)

// A template, because the comments are half of the file.
//
//go:embed stack.yaml.tmpl
var stackTemplate string

type nodeLine struct {
	Name, Host string
	Address    netip.Addr
	VMID       int
}

type stackFile struct {
	Answers
	CIDR, PodCIDR, ServiceCIDR netip.Prefix
	Router                     netip.Addr
	Resolvers                  []netip.Addr
	Block                      block
	ServerLines, WorkerLines   []nodeLine
}

// defaultMemory is enough for the whole platform and the example apps, with a node down where there are three.
func defaultMemory(nodes int) string {
	if nodes == 1 {
		return "16GB"
	}
	return "12GB"
}

func (f stackFile) render() ([]byte, error) {
	machine := defaultOf[settings.Machine]
	cores, err := strconv.Atoi(machine("cores"))
	if err != nil {
		return nil, err
	}
	f.Cores = cmp.Or(f.Cores, cores)
	f.Memory = cmp.Or(f.Memory, defaultMemory(len(f.ServerLines)+len(f.WorkerLines)))
	f.Datastore = cmp.Or(f.Datastore, machine("datastore"))
	f.Bridge = cmp.Or(f.Bridge, machine("bridge"))
	f.Branch = cmp.Or(f.Branch, defaultOf[settings.Git]("branch"))
	f.Issuer = cmp.Or(f.Issuer, defaultOf[settings.Platform]("issuer"))
	f.Domain = cmp.Or(f.Domain, DefaultDomain(f.Name))

	t, err := template.New("stack").Funcs(template.FuncMap{
		"text": scalar, "machine": machine, "versions": defaults[settings.Versions],
		"lines": func(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") },
	}).Parse(stackTemplate)
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	err = t.Execute(&file, f)
	return file.Bytes(), err
}

// DefaultDomain is under the top-level name that is reserved for private use.
func DefaultDomain(stack string) string { return stack + ".internal" }

var plainScalar = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._/@:+-]*[A-Za-z0-9]$`)

// scalar writes text so that YAML reads it back as that string, in a block or in braces.
func scalar(text string) string {
	text = strings.TrimSpace(text)
	var read any
	if plainScalar.MatchString(text) && yaml.Unmarshal([]byte(text), &read) == nil && read == text {
		return text
	}
	return strconv.QuoteToASCII(text)
}

type setting struct{ Key, Value string }

// defaults lists a section's keys with their defaults, so that none is typed a second time here.
func defaults[Section any]() (all []setting) {
	for field := range reflect.TypeFor[Section]().Fields() {
		all = append(all, setting{field.Tag.Get("key"), field.Tag.Get("default")})
	}
	return all
}

// DefaultDatastore is the Proxmox storage of a stack that names none.
func DefaultDatastore() string { return defaultOf[settings.Machine]("datastore") }

func defaultOf[Section any](key string) string {
	for _, s := range defaults[Section]() {
		if s.Key == key {
			return s.Value
		}
	}
	return ""
}
