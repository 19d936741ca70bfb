package settings

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/yamltext"
)

var update = flag.Bool("update", false, "rewrite the table in docs/settings.md")

func typeName(t reflect.Type) string {
	if name, ok := map[reflect.Type]string{
		reflect.TypeFor[netip.Addr](): "address", reflect.TypeFor[netip.Prefix](): "CIDR", reflect.TypeFor[Range](): "range",
		reflect.TypeFor[Memory](): "size", reflect.TypeFor[DiskSize](): "size", reflect.TypeFor[time.Duration](): "time",
		reflect.TypeFor[Secret](): "secret", reflect.TypeFor[Mirror](): "URL", reflect.TypeFor[NICAddress](): "address",
	}[t]; ok {
		return name
	}
	return map[reflect.Kind]string{reflect.String: "text", reflect.Int: "number", reflect.Bool: "switch", reflect.Slice: "list", reflect.Map: "map"}[t.Kind()]
}

func describe(t *testing.T, b *strings.Builder, path string, section reflect.Type) {
	for _, f := range yamltext.Fields(section) {
		key := yamltext.Join(path, f.Tag.Get("key"))
		if yamltext.IsSection(f.Type) {
			describe(t, b, key, f.Type)
			continue
		}
		if section == reflect.TypeFor[Node]() && len(f.Index) > 1 {
			continue // listed under nodeDefaults
		}
		assert.NotEmpty(t, f.Tag.Get("doc"), "%s has no doc tag", key)
		for _, tag := range []string{"format", "keys"} {
			if name := f.Tag.Get(tag); name != "" {
				assert.Contains(t, formats, name, "%s would be read unchecked", key)
			}
		}
		fallback := f.Tag.Get("default")
		if fallback != "" {
			fallback = "`" + fallback + "`"
		} else if f.Tag.Get("required") != "" {
			fallback = "required"
		}
		doc := strings.NewReplacer("<", "&lt;", "|", `\|`, "*", `\*`).Replace(f.Tag.Get("doc"))
		fmt.Fprintf(b, "| `%s` | %s | %s | %s |\n", key, typeName(f.Type), fallback, doc)
		if f.Type.Kind() == reflect.Slice && yamltext.IsSection(f.Type.Elem()) && key != "workers" {
			describe(t, b, key+"[]", f.Type.Elem())
		}
	}
}

func TestTheReferenceListsEverySetting(t *testing.T) {
	const page, header = "../../docs/settings.md", "| Key | Type | Default | Meaning |\n|---|---|---|---|\n"
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	prose, _, found := strings.Cut(string(text), header)
	require.True(t, found)

	var b strings.Builder
	describe(t, &b, "", reflect.TypeFor[Settings]())
	want := prose + header + b.String()
	if *update {
		require.NoError(t, os.WriteFile(page, []byte(want), 0o644))
		return
	}
	assert.Equal(t, want, string(text), "run: go test ./internal/settings -update")
}
