package secrets

import (
	"maps"
	"slices"
	"strings"

	"github.com/getsops/sops/v3"

	"coldstart/internal/secrets/needs"
)

// document is a decrypted Secret. Editing SOPS's own tree keeps whatever the
// user has added to a file with the sops command.
type document struct{ tree sops.TreeBranch }

func newDocument(secret needs.Secret) *document {
	d := &document{tree: sops.TreeBranch{{Key: "apiVersion", Value: "v1"}, {Key: "kind", Value: "Secret"}}}
	d.put(secret.Name, "metadata", "name")
	d.put(secret.Namespace, "metadata", "namespace")
	for _, label := range slices.Sorted(maps.Keys(secret.Labels)) {
		d.put(secret.Labels[label], "metadata", "labels", label)
	}
	// Flux substitutes after it decrypts, and a password may well hold "${".
	d.put("disabled", "metadata", "annotations", "kustomize.toolkit.fluxcd.io/substitute")
	if secret.Type != "" {
		d.put(secret.Type, "type")
	}
	return d
}

func (d *document) put(value string, path ...any) { d.tree, _ = d.tree.Set(path, value) }

func (d *document) get(key string) (string, bool) {
	value, err := d.tree.Truncate([]any{"stringData", key})
	text, ok := value.(string)
	return text, ok && err == nil
}

// fill stores those of values that the Secret holds, then derives its text keys.
// It reports whether there was anything to store.
func (d *document) fill(secret needs.Secret, values map[string]string) (changed bool) {
	store := func(key, value string) {
		if old, ok := d.get(key); !ok || old != value {
			d.put(value, "stringData", key)
			changed = true
		}
	}
	var known, unknown []string
	for _, key := range secret.Keys {
		if key.Value.ID == "" {
			continue
		}
		if value, ok := values[key.Value.ID]; ok {
			store(key.Name, value)
		}
		if value, ok := d.get(key.Name); ok {
			known = append(known, "{{"+key.Name+"}}", value)
		} else {
			unknown = append(unknown, "{{"+key.Name+"}}")
		}
	}
	for _, key := range secret.Keys {
		waits := slices.ContainsFunc(unknown, func(name string) bool { return strings.Contains(key.Text, name) })
		if key.Value.ID == "" && !waits {
			store(key.Name, strings.NewReplacer(known...).Replace(key.Text))
		}
	}
	return secret.App && d.record(secret, values, changed) || changed
}

// record notes the ids of the values just stored, beside those noted before, and reports
// whether that changed the note. A file that has none gets one only with another change.
func (d *document) record(secret needs.Secret, values map[string]string, changed bool) bool {
	at := []any{"metadata", "annotations", needs.ValuesAnnotation}
	old, _ := d.tree.Truncate(at) // It may be absent.
	text, _ := old.(string)
	pairs := strings.Fields(text)
	for _, key := range secret.Keys {
		if _, stored := values[key.Value.ID]; stored {
			pairs = slices.DeleteFunc(pairs, func(pair string) bool { return strings.HasPrefix(pair, key.Name+"=") })
			pairs = append(pairs, key.Name+"="+key.Value.ID)
		}
	}
	slices.Sort(pairs)
	note := strings.Join(pairs, " ")
	if note == text || text == "" && !changed {
		return false
	}
	d.put(note, at...)
	return true
}
