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
	if err := errors.Join(v.addIndex(files, false), v.addIndex(files, true)); err != nil {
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

// addIndex lists the files that Flux applies. A removed app's file is kept, as
// its volume is, but left out: a rebuilt cluster has no namespace for it.
func (v *Vault) addIndex(batch atomicfile.Batch, apps bool) error {
	folder := needs.Folder(v.stack, apps)
	files, err := v.encryptedFiles(apps)
	if err != nil {
		return err
	}
	for file := range batch {
		if path.Dir(file) == folder && file != v.rulesFile() {
			files = append(files, file)
		}
	}
	slices.Sort(files)
	index := struct {
		APIVersion string   `yaml:"apiVersion"`
		Kind       string   `yaml:"kind"`
		Resources  []string `yaml:"resources"`
	}{APIVersion: "kustomize.config.k8s.io/v1beta1", Kind: "Kustomization"}
	for _, file := range slices.Compact(files) {
		if _, needed := v.envelopes[file]; needed || !apps {
			index.Resources = append(index.Resources, path.Base(file))
		}
	}
	comment := "Written by `coldstart secrets`: every *.sops.yaml in this folder."
	if apps {
		comment = "Written by `coldstart secrets`: the files that the stack's apps need."
	}
	batch[path.Join(folder, "kustomization.yaml")], err = commented(comment, index)
	return err
}

func commented(comment string, content any) ([]byte, error) {
	text := bytes.NewBufferString("# " + comment + "\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(content), encoder.Close())
	return text.Bytes(), err
}
