package render

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/lru"
)

// builds holds what kustomize made of the latest small tiers. A project's stacks, and the two
// sides of a diff, have most of their tiers in common. Large ones would take too much memory.
var builds = lru.New(512)

const maxKeptDocuments = 256

// texts holds small objects that were lately parsed or printed, for the same reason.
var texts = lru.New(2048)

const maxKeptText = 16 << 10

// converted returns what convert makes of a text. Callers share the result, and must not change it.
func converted[T any](text []byte, convert func([]byte) (T, error)) (T, error) {
	type key struct{ text string } // Each T has its own.
	if len(text) > maxKeptText {
		return convert(text)
	}
	if kept, found := texts.Get(key{string(text)}); found {
		return kept.(T), nil
	}
	result, err := convert(text)
	if err == nil {
		texts.Add(key{string(text)}, result)
	}
	return result, err
}

// build is the result of one run of kustomize.
type build struct {
	// read has each file that it opened, by its path for kustomize. A missing one is nil.
	read   map[string][]byte
	bodies []map[string]any
}

// bodies returns the objects of a folder, for the caller to keep and change.
func (p *plan) bodies(dir string) ([]map[string]any, error) {
	key, disk := p.digest(dir), files{plan: p}
	if kept, found := builds.Get(key); found && kept.(build).holds(disk) {
		return kept.(build).copies(), nil
	}
	disk.read = map[string][]byte{}
	resources, err := p.kustomize(dir, disk)
	if err != nil {
		return nil, err
	}
	b := build{read: disk.read}
	for _, r := range resources.Resources() {
		body, _ := plain(r.YNode()).(map[string]any)
		b.bodies = append(b.bodies, body)
	}
	if p.folders[dir].documents > maxKeptDocuments {
		return b.bodies, nil
	}
	builds.Add(key, b)
	return b.copies(), nil
}

// digest tells most builds apart. It leaves out the files that only kustomize opens, such as patches.
func (p *plan) digest(dir string) string {
	sum := sha256.New()
	if p.folders[dir].documents <= maxKeptDocuments {
		for _, name := range slices.Sorted(maps.Keys(p.manifests)) {
			sum.Write(p.manifests[name])
		}
	}
	return fmt.Sprintf("%s %x %s", dir, sum.Sum(nil), p.folders[dir].text)
}

// holds reports whether kustomize would read the same again.
func (b build) holds(disk files) bool {
	for name, then := range b.read {
		if now, err := disk.ReadFile(name); (err != nil) != (then == nil) || !bytes.Equal(now, then) {
			return false
		}
	}
	return true
}

func (b build) copies() (bodies []map[string]any) {
	for _, body := range b.bodies {
		bodies = append(bodies, clone(body).(map[string]any))
	}
	return bodies
}

func clone(value any) any {
	switch v := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(v))
		for key, field := range v {
			fields[key] = clone(field)
		}
		return fields
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = clone(item)
		}
		return items
	}
	return value
}
