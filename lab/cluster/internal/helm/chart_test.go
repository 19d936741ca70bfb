package helm

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMergeFollowsHelm(t *testing.T) {
	base := Values{"map": Values{"kept": 1, "changed": 1}, "list": []any{1, 2}, "dropped": 1}
	got := Merge(base, Values{"map": Values{"changed": 2}, "list": []any{3}, "dropped": nil})
	assert.Equal(t, Values{"map": Values{"kept": 1, "changed": 2}, "list": []any{3}}, got)
	assert.Equal(t, Values{"kept": 1, "changed": 1}, base["map"], "the defaults are shared, and must not change")
}

func TestRender(t *testing.T) {
	chart := &Chart{files: Files{
		"values.yaml":            "name: fallback",
		"templates/_helpers.tpl": `{{ define "name" }}{{ .Release.Name }}-{{ required "name is needed" .Values.name }}{{ end }}`,
		"templates/a.yaml":       "# nothing\n---\napiVersion: v1\nkind: Secret\nmetadata: {name: {{ include \"name\" . }}}",
	}}
	objects, err := chart.Render("web", "default", nil)
	require.NoError(t, err)
	require.Len(t, objects, 1)
	assert.Equal(t, "web-fallback", objects[0].GetName())

	_, err = chart.Render("web", "default", Values{"name": nil})
	assert.ErrorContains(t, err, "name is needed")
}
