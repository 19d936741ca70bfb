package provider

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"github.com/stretchr/testify/require"
)

func properties(t *testing.T, text string) Properties {
	t.Helper()
	props, err := Encode(json.RawMessage(text))
	require.NoError(t, err)
	return props
}

type idKind struct{ Resource }

func (idKind) Replaces(path string, _ Properties) bool { return path == "id" }
func (idKind) Computed() []string                      { return []string{"out"} }

func TestDiff(t *testing.T) {
	state := properties(t, `{"id": 1, "disks": [{"size": 1}], "out": "x"}`)
	require.Equal(t, rpc.DiffResponse_DIFF_NONE, Diff(idKind{}, state, properties(t, `{"id": 1, "disks": [{"size": 1}]}`), nil).Changes)

	news := properties(t, `{"id": 2, "disks": [{"size": 2}]}`)
	diff := Diff(idKind{}, state, news, nil)
	require.Equal(t, []string{"id"}, diff.Replaces)
	require.Equal(t, rpc.PropertyDiff_UPDATE_REPLACE, diff.DetailedDiff["id"].Kind)
	require.Equal(t, rpc.PropertyDiff_UPDATE, diff.DetailedDiff["disks[0].size"].Kind)
	require.Equal(t, []string{"id"}, Diff(idKind{}, state, news, []string{"disks[0]", "i"}).Diffs)

	news["id"] = resource.MakeComputed(resource.NewProperty(""))
	require.Equal(t, []string{"id"}, Diff(idKind{}, state, news, nil).Replaces, "an unknown value may differ")
}

func TestASchemaRefusesBadInputs(t *testing.T) {
	upstream := t.TempDir()
	t.Setenv(UpstreamVariable, upstream)
	require.NoError(t, os.Mkdir(filepath.Join(upstream, "providers"), 0o700))
	require.NoError(t, os.WriteFile(SchemaPath(upstream, "proxmoxve"), []byte(`{
		"resources": {"proxmoxve:index/vmLegacy:VmLegacy": {"requiredInputs": ["nodeName"], "inputProperties": {
			"nodeName": {"type": "string"}, "name": {"type": "string"}, "vmId": {"type": "integer"},
			"cpu": {"$ref": "#/types/Cpu"}, "disks": {"type": "array", "items": {"$ref": "#/types/Disk"}}}}},
		"types": {
			"Cpu": {"type": "object", "properties": {"cores": {"type": "integer"}}},
			"Disk": {"type": "object", "required": ["interface"], "properties": {"interface": {"type": "string"}, "size": {"type": "integer"}}}}}`), 0o600))
	s, err := loadSchema("proxmoxve")
	require.NoError(t, err)
	var reasons []string
	for _, f := range s.checkResource("proxmoxve:index/vmLegacy:VmLegacy", properties(t, `{"vmId": 1.5, "cpu": {"core": 2}, "disks": [{"size": 8}], "name": "a"}`)) {
		reasons = append(reasons, f.Reason)
	}
	require.Equal(t, []string{
		"nodeName: required, but not set", "cpu.core: unknown key", "disks[0].interface: required, but not set", "vmId: must be of type integer, not number",
	}, reasons)
}
