package secrets

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/config"
	sopsyaml "github.com/getsops/sops/v3/stores/yaml"

	"coldstart/internal/secrets/needs"
)

const (
	// encryptedFields leaves kind and metadata readable, as kustomize requires.
	encryptedFields = "^(data|stringData)$"
	// sopsVersion is the file format's. The library's constant would link its CLI.
	sopsVersion = "3.13.2"
)

func yamlStore() *sopsyaml.Store { return sopsyaml.NewStore(&config.YAMLStoreConfig{Indent: 2}) }

// encrypt returns a SOPS file, under a new data key. It consumes documents.
func encrypt(documents sops.TreeBranches, recipients []string) ([]byte, error) {
	return encryptTree(sops.Tree{Branches: documents, Metadata: sops.Metadata{EncryptedRegex: encryptedFields}}, recipients)
}

// encryptTree keeps the tree's own choice of what to encrypt.
func encryptTree(tree sops.Tree, recipients []string) ([]byte, error) {
	var group sops.KeyGroup
	for _, recipient := range recipients {
		group = append(group, &sopsage.MasterKey{Recipient: recipient})
	}
	tree.Metadata.KeyGroups, tree.Metadata.Version, tree.Metadata.LastModified = []sops.KeyGroup{group}, sopsVersion, time.Now().UTC()
	dataKey, errs := tree.GenerateDataKey()
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	cipher := aes.NewCipher()
	mac, err := tree.Encrypt(dataKey, cipher)
	if err != nil {
		return nil, err
	}
	tree.Metadata.MessageAuthenticationCode, err = cipher.Encrypt(mac, dataKey, tree.Metadata.LastModified.Format(time.RFC3339))
	if err != nil {
		return nil, err
	}
	return yamlStore().EmitEncryptedFile(tree)
}

// decrypt opens a SOPS file with the given identities alone; the library's own
// entry point would look for keys in the environment and the home folder.
func decrypt(file []byte, key string) (sops.TreeBranches, error) {
	tree, err := yamlStore().LoadEncryptedFile(file)
	if err != nil {
		return nil, errors.New("it is not a SOPS file")
	}
	var identities sopsage.ParsedIdentities
	if identities.Import(key) != nil || len(identities) == 0 {
		return nil, errors.New("there is no age key to open it with")
	}
	var dataKey []byte
	for _, key := range ageKeys(tree.Metadata) {
		identities.ApplyToMasterKey(key)
		if dataKey, err = key.Decrypt(); err == nil {
			break
		}
	}
	if dataKey == nil {
		return nil, errors.New("it is encrypted to another age key")
	}
	cipher := aes.NewCipher()
	damaged := errors.New("it is damaged, or was edited without sops; restore it from git")
	mac, err := tree.Decrypt(dataKey, cipher)
	if err != nil {
		return nil, damaged
	}
	recorded, err := cipher.Decrypt(tree.Metadata.MessageAuthenticationCode, dataKey, tree.Metadata.LastModified.Format(time.RFC3339))
	if err != nil || fmt.Sprint(recorded) != mac {
		return nil, damaged
	}
	return tree.Branches, nil
}

// ageKeys returns the keys of a file that are age's.
func ageKeys(metadata sops.Metadata) (keys []*sopsage.MasterKey) {
	for _, key := range slices.Concat(metadata.KeyGroups...) {
		if ageKey, ok := key.(*sopsage.MasterKey); ok {
			keys = append(keys, ageKey)
		}
	}
	return keys
}

// ageOnly returns no recipients unless text is a SOPS file with one group of keys, all of them age's.
func ageOnly(text []byte) (tree sops.Tree, recipients []string) {
	tree, err := yamlStore().LoadEncryptedFile(text)
	if err != nil || len(tree.Metadata.KeyGroups) != 1 || len(ageKeys(tree.Metadata)) != tree.Metadata.MasterKeyCount() {
		return tree, nil
	}
	for _, key := range ageKeys(tree.Metadata) {
		recipients = append(recipients, key.Recipient)
	}
	return tree, recipients
}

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
