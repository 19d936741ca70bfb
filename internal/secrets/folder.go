package secrets

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/atomicfile"
	"coldstart/internal/secrets/needs"
)

// rules is the sops command's .sops.yaml, and our record of the stack's public keys.
type rules struct {
	CreationRules []rule `yaml:"creation_rules"`
}

type rule struct {
	EncryptedRegex string `yaml:"encrypted_regex"`
	Age            string `yaml:"age"`
}

func (v *Vault) rulesFile() string { return path.Join(needs.Folder(v.stack, false), ".sops.yaml") }

func (v *Vault) readRecipients() ([]string, error) {
	text, err := os.ReadFile(filepath.Join(v.dir, v.rulesFile()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var r rules
	if yaml.Unmarshal(text, &r) != nil || len(r.CreationRules) != 1 || r.CreationRules[0].Age == "" {
		return nil, fmt.Errorf("%s must have one creation rule, with age recipients separated by commas; restore it from git", v.rulesFile())
	}
	return strings.Fields(strings.ReplaceAll(r.CreationRules[0].Age, ",", " ")), nil
}

// encryptedFiles lists one of the stack's two folders, the user's own files included.
func (v *Vault) encryptedFiles(apps bool) ([]string, error) {
	folder := needs.Folder(v.stack, apps)
	entries, err := os.ReadDir(filepath.Join(v.dir, folder))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, needs.Suffix) && !strings.HasPrefix(name, ".") {
			files = append(files, path.Join(folder, name))
		}
	}
	return files, nil
}

// commit writes encrypted files, and brings the rules and both indexes up to date.
func (v *Vault) commit(files atomicfile.Batch) error {
	for file, text := range files {
		if _, needed := v.envelopes[file]; needed {
			envelope, err := needs.ParseEnvelope(file, text)
			if err != nil {
				return err
			}
			v.envelopes[file] = envelope
		}
	}
	if recorded, err := v.readRecipients(); err != nil {
		return err
	} else if !slices.Equal(recorded, v.recipients) {
		r := rules{[]rule{{EncryptedRegex: encryptedFields, Age: strings.Join(v.recipients, ",")}}}
		if files[v.rulesFile()], err = commented("The stack's public keys. The sops command reads this when run in this folder.", r); err != nil {
			return err
		}
	}
	if err := v.addIndexes(files); err != nil {
		return err
	}
	if v.deferred != nil {
		maps.Copy(v.deferred, files)
		return nil
	}
	if err := files.Commit(v.dir); err != nil {
		return errors.Join(err, v.load())
	}
	return nil
}

func commented(comment string, documents ...any) ([]byte, error) {
	text := bytes.NewBufferString("# " + comment + "\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	for _, document := range documents {
		if err := encoder.Encode(document); err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return text.Bytes(), err
}
