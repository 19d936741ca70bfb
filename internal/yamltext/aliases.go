package yamltext

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// maxAliasGrowth is how many values a file's YAML aliases may add to it.
// A long value counts once for every 64 bytes.
const maxAliasGrowth = 100_000

var errAliases = fmt.Errorf("has YAML aliases that expand beyond the limit of %d values; use fewer YAML aliases", maxAliasGrowth)

// CheckAliases refuses YAML whose aliases expand beyond maxAliasGrowth, without
// expanding them: kustomize would, with no limit. Text that is not YAML passes.
func CheckAliases(data []byte) error {
	if !bytes.ContainsRune(data, '&') || !bytes.ContainsRune(data, '*') {
		return nil
	}
	m := newMeasure()
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); m.growth <= maxAliasGrowth; {
		var doc yaml.Node
		if decoder.Decode(&doc) != nil {
			return nil //nolint:nilerr // The end of the file, or a syntax error, which the real parser reports.
		}
		m.size(&doc)
	}
	return errAliases
}

type measure struct {
	sizes  map[*yaml.Node]int
	growth int
}

func newMeasure() *measure { return &measure{sizes: map[*yaml.Node]int{}} }

func (m *measure) size(n *yaml.Node) int {
	const tooLarge = maxAliasGrowth + 1
	if n.Kind == yaml.AliasNode {
		size, complete := m.sizes[n.Alias]
		if !complete {
			size = tooLarge // The alias is inside its own anchor.
		}
		m.growth += size
		return size
	}
	size := 1 + len(n.Value)/64
	for _, child := range n.Content {
		size = min(size+m.size(child), tooLarge)
	}
	if n.Anchor != "" {
		m.sizes[n] = size
	}
	return size
}
