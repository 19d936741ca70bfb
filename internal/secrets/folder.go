package secrets

import (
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
func (v *Vault) commit(files map[string][]byte) error {
	if recorded, err := v.readRecipients(); err != nil {
		return err
	} else if !slices.Equal(recorded, v.recipients) {
		r := rules{[]rule{{EncryptedRegex: encryptedFields, Age: strings.Join(v.recipients, ",")}}}
		if err := v.writeYAML(v.rulesFile(), "The stack's public keys. The sops command reads this when run in this folder.", r); err != nil {
			return err
		}
	}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if err := atomicfile.Write(filepath.Join(v.dir, file), files[file]); err != nil {
			return err
		}
	}
	if err := errors.Join(v.writeIndex(false), v.writeIndex(true)); err != nil {
		return err
	}
	return v.load()
}

// writeIndex lists the files that Flux applies. A removed app's file is kept, as
// its volume is, but left out: a rebuilt cluster has no namespace for it.
func (v *Vault) writeIndex(apps bool) error {
	files, err := v.encryptedFiles(apps)
	if err != nil {
		return err
	}
	index := struct {
		APIVersion string   `yaml:"apiVersion"`
		Kind       string   `yaml:"kind"`
		Resources  []string `yaml:"resources"`
	}{APIVersion: "kustomize.config.k8s.io/v1beta1", Kind: "Kustomization"}
	for _, file := range files {
		if _, needed := v.envelopes[file]; needed || !apps {
			index.Resources = append(index.Resources, path.Base(file))
		}
	}
	comment := "Written by `coldstart secrets`: every *.sops.yaml in this folder."
	if apps {
		comment = "Written by `coldstart secrets`: the files that the stack's apps need."
	}
	return v.writeYAML(path.Join(needs.Folder(v.stack, apps), "kustomization.yaml"), comment, index)
}

func (v *Vault) writeYAML(file, comment string, content any) error {
	var text strings.Builder
	text.WriteString("# " + comment + "\n")
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(content), encoder.Close()); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(v.dir, file), []byte(text.String()))
}
