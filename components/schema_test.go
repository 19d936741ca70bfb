package components_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/proxmox"
)

type pluginSchema struct {
	Provider  shape
	Resources map[string]shape
	Types     map[string]shape
	Functions map[string]struct{ Inputs, Outputs shape }
}

type shape struct {
	Type                        string
	Ref                         string `json:"$ref"`
	Items                       *shape
	Properties, InputProperties map[string]shape
	Required, RequiredInputs    []string
	DeprecationMessage          string
}

// conform holds a Go type to a shape of the schema: names, types and required properties.
func (p pluginSchema) conform(t *testing.T, path string, goType reflect.Type, s shape) {
	t.Helper()
	assert.Empty(t, s.DeprecationMessage, path)
	if s.Ref != "" {
		s = p.Types[strings.TrimPrefix(s.Ref, "#/types/")]
	}
	if goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	kinds := map[reflect.Kind]string{reflect.String: "string", reflect.Int: "integer", reflect.Bool: "boolean", reflect.Slice: "array", reflect.Struct: "object"}
	if !assert.Equal(t, kinds[goType.Kind()], s.Type, path) {
		return
	}
	switch goType.Kind() {
	case reflect.Slice:
		p.conform(t, path+"[]", goType.Elem(), *s.Items)
	case reflect.Struct:
		var names []string
		for _, f := range reflect.VisibleFields(goType) {
			name := f.Tag.Get("pulumi")
			names = append(names, name)
			p.conform(t, path+"."+name, f.Type, s.Properties[name])
		}
		assert.Subset(t, names, s.Required, path)
	}
}

func TestProxmoxBindingsMatchThePluginsSchema(t *testing.T) {
	var p pluginSchema
	require.NoError(t, json.Unmarshal(upstream(t, "providers/proxmoxve.schema.json"), &p))

	for token, args := range map[string]any{proxmox.VMType: proxmox.VMArgs{}, proxmox.FileType: proxmox.FileArgs{}} {
		r := p.Resources[token]
		p.conform(t, token, reflect.TypeOf(args), shape{Type: "object", Properties: r.InputProperties, Required: r.RequiredInputs})
	}
	for function, list := range map[string]string{proxmox.ListVMsFunction: "vms", proxmox.ListContainersFunction: "containers"} {
		f := p.Functions[function]
		assert.Empty(t, f.Inputs.Required, function)
		require.NotNil(t, f.Outputs.Properties[list].Items, function)
		guest := p.Types[strings.TrimPrefix(f.Outputs.Properties[list].Items.Ref, "#/types/")]
		guest.Required = nil // a result may hold more than is read
		p.conform(t, function, reflect.TypeFor[proxmox.Guest](), guest)
	}

	got := run(t, func(ctx *pulumi.Context) { newVM(ctx) })
	for key := range got.Get("pve").Inputs {
		assert.Contains(t, p.Provider.InputProperties, string(key))
	}
	for _, ignored := range got.Get("m/vm").IgnoreChanges {
		property, nested, _ := strings.Cut(ignored, "].")
		properties := p.Resources[proxmox.VMType].InputProperties
		if nested != "" {
			property, properties = nested, p.Types["proxmoxve:index/VmLegacyDisk:VmLegacyDisk"].Properties
		}
		assert.Contains(t, properties, property)
	}
}
