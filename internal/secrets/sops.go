package secrets

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/config"
	sopsyaml "github.com/getsops/sops/v3/stores/yaml"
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
