package render

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheckFollowsTheRulesOfStructuralSchemas(t *testing.T) {
	body, err := ParseFields([]byte(`
type: object
properties:
  spec:
    type: object
    required: [size, mode]
    properties:
      size: {type: integer, minimum: 1, maximum: 9}
      mode: {type: string, enum: [fast, slow], default: slow}
      port: {x-kubernetes-int-or-string: true}
      ratio: {type: number}
      hosts: {type: array, items: {type: string, pattern: "^[a-z]+$"}}
      labels: {type: object, additionalProperties: {type: string}}
      free: {type: object, additionalProperties: true}`))
	require.NoError(t, err)
	var s Schema
	require.NoError(t, body.Decode(&s))
	for spec, want := range map[string]string{
		"{size: 1, port: http, ratio: 2, free: {a: [1]}, hosts: null}": "",
		`{size: "${SIZE}", port: 80, mode: "ENC[x]"}`:                  "",
		"{}":                           "spec.size is required",
		`{size: "1"}`:                  "spec.size must be of type integer, not string",
		"{size: 1.5}":                  "spec.size must be of type integer, not number",
		"{size: 0}":                    "spec.size must be at least 1",
		"{size: 10}":                   "spec.size must be at most 9",
		"{size: 1, mode: quick}":       "spec.mode must be one of [fast slow]",
		"{size: 1, hosts: [a, B]}":     "spec.hosts[1] must match ^[a-z]+$",
		"{size: 1, labels: {a: true}}": "spec.labels.a must be of type string, not boolean",
		"{size: 1, sizes: 2, x: null}": "spec.sizes is not a field",
	} {
		body, err := ParseFields([]byte("{kind: K, metadata: {name: n}, status: {a: b}, spec: " + spec + "}"))
		require.NoError(t, err)
		got := ""
		for _, problem := range s.Check(NewObject(body, "")) {
			got += problem.Text
		}
		require.Equal(t, want, got, spec)
	}
}
