package provider

import (
	"encoding/json"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"github.com/stretchr/testify/require"
)

func properties(t *testing.T, text string) Properties {
	t.Helper()
	var plain map[string]any
	require.NoError(t, json.Unmarshal([]byte(text), &plain))
	return resource.NewPropertyMapFromMap(plain)
}

var idKind = Resource{Computed: []string{"out"}, Replaces: func(path string) bool { return path == "id" }}

func TestDiff(t *testing.T) {
	state := properties(t, `{"id": 1, "disks": [{"size": 1}], "out": "x"}`)
	require.Equal(t, rpc.DiffResponse_DIFF_NONE, Diff(idKind, state, properties(t, `{"id": 1, "disks": [{"size": 1}]}`), nil).Changes)

	news := properties(t, `{"id": 2, "disks": [{"size": 2}]}`)
	diff := Diff(idKind, state, news, nil)
	require.Equal(t, []string{"id"}, diff.Replaces)
	require.Equal(t, rpc.PropertyDiff_UPDATE_REPLACE, diff.DetailedDiff["id"].Kind)
	require.Equal(t, rpc.PropertyDiff_UPDATE, diff.DetailedDiff["disks[0].size"].Kind)
	require.Equal(t, []string{"id"}, Diff(idKind, state, news, []string{"disks[0]", "i"}).Diffs)

	news["id"] = resource.MakeComputed(resource.NewProperty(""))
	require.Equal(t, []string{"id"}, Diff(idKind, state, news, nil).Replaces, "an unknown value may differ")
}
