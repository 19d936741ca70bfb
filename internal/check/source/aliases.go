package source

import (
	"bytes"
	"fmt"

	"go.yaml.in/yaml/v3"
)

// MaxAliasGrowth is how many values a file's YAML aliases may add to it.
// A long value counts once for every 64 bytes.
const MaxAliasGrowth = 100_000

// CheckAliases refuses YAML whose aliases expand beyond MaxAliasGrowth, without
// expanding them: kustomize would, with no limit. Text that is not YAML passes.
func CheckAliases(data []byte) error {
	if !bytes.ContainsRune(data, '&') || !bytes.ContainsRune(data, '*') {
		return nil
	}
	m := measure{sizes: map[*yaml.Node]int{}}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); m.growth <= MaxAliasGrowth; {
		var doc yaml.Node
		if decoder.Decode(&doc) != nil {
			return nil //nolint:nilerr // The end of the file, or a syntax error, which the real parser reports.
		}
		m.size(&doc)
	}
	return fmt.Errorf("has YAML aliases that expand beyond the limit of %d values; write them out", MaxAliasGrowth)
}

type measure struct {
	sizes  map[*yaml.Node]int
	growth int
}

func (m *measure) size(n *yaml.Node) int {
	const tooLarge = MaxAliasGrowth + 1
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
