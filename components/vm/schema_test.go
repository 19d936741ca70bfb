package vm

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/proxmox"
)

// property is what the plugin's schema says of one input.
type property struct {
	Type                           string
	Required, Replaces, Deprecated bool
}

// schema holds the plugin's properties by path, such as vm.disks.size.
type schema map[string]property

func readSchema(t *testing.T) schema {
	text, err := os.ReadFile("testdata/proxmoxve-" + proxmox.PluginVersion + ".txt")
	require.NoError(t, err, "a new version of the plugin needs its own list of inputs")
	s := schema{}
	for line := range strings.Lines(string(text)) {
		if f := strings.Fields(line); len(f) > 1 && f[0] != "#" {
			s[f[0]] = property{f[1], slices.Contains(f, "required"), slices.Contains(f, "replaces"), slices.Contains(f, "deprecated")}
		}
	}
	return s
}

// parts returns the paths directly under path.
func (s schema) parts(path string) (parts []string) {
	for candidate := range s {
		if name, under := strings.CutPrefix(candidate, path+"."); under && !strings.Contains(name, ".") {
			parts = append(parts, candidate)
		}
	}
	return parts
}

// conform holds a struct to the schema: names, types and required properties.
func (s schema) conform(t *testing.T, path string, goType reflect.Type) {
	kinds := map[reflect.Kind]string{reflect.String: "string", reflect.Int: "integer", reflect.Bool: "boolean", reflect.Struct: "object"}
	var bound []string
	for _, f := range reflect.VisibleFields(goType) {
		part, element, list := path+"."+f.Tag.Get("pulumi"), f.Type, ""
		if element.Kind() == reflect.Slice {
			list = "[]"
		}
		if element.Kind() == reflect.Slice || element.Kind() == reflect.Pointer {
			element = element.Elem()
		}
		bound = append(bound, part)
		assert.Equal(t, s[part].Type, list+kinds[element.Kind()], part)
		assert.False(t, s[part].Deprecated, part)
		if element.Kind() == reflect.Struct {
			s.conform(t, part, element)
		}
	}
	for _, part := range s.parts(path) {
		assert.True(t, !s[part].Required || slices.Contains(bound, part), "%s is required", part)
	}
}

func TestTheBindingsMatchThePluginsSchema(t *testing.T) {
	s := readSchema(t)
	for name, token := range map[string]string{
		"vm": proxmox.VMType, "file": proxmox.FileType,
	} {
		assert.Equal(t, s[name].Type, token)
	}
	s.conform(t, "vm", reflect.TypeFor[proxmox.VMArgs]())
	s.conform(t, "file", reflect.TypeFor[proxmox.FileArgs]())
	for key := range register(t, func(*Args) {}).Get("pve").Inputs {
		assert.Contains(t, s, "provider."+string(key))
	}
}

// A path that the plugin does not know is ignored in silence, and an input that
// nobody has thought about lets an update undo what an owner did.
func TestEveryInputOfAVMIsEitherManagedOrLeftAlone(t *testing.T) {
	s := readSchema(t)
	managed := []string{"name", "cpu.cores", "cpu.type", "memory.dedicated", "protection", "onBoot", "started"}
	// A refresh cannot change these: they address the VM or a disk, or only steer the plugin.
	fixed := regexp.MustCompile(`^(vmId|disks\.(interface|pathInDatastore)|timeout.*|reboot.*|migrate|.*OnDestroy)$`)

	ignored := map[string]bool{}
	for _, path := range register(t, func(a *Args) { a.Current = built(*a) }).Get("m/vm").IgnoreChanges {
		path = "vm." + regexp.MustCompile(`\[\d+\]`).ReplaceAllString(path, "")
		if !slices.Contains(networkOutputs, strings.TrimPrefix(path, "vm.")) {
			assert.Contains(t, s, path)
		}
		ignored[path] = true
	}
	var check func(path string)
	check = func(path string) {
		switch name := strings.TrimPrefix(path, "vm."); {
		case ignored[path], fixed.MatchString(name):
		case s[path].Replaces:
			t.Errorf("a change to %s in Proxmox would replace the VM", name)
		case len(s.parts(path)) == 0:
			assert.Contains(t, managed, name)
		default:
			for _, part := range s.parts(path) {
				check(part)
			}
		}
	}
	check("vm")
}
