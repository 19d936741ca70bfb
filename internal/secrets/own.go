package secrets

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/getsops/sops/v3"
	"go.yaml.in/yaml/v3"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"coldstart/components/fluxspec"
	"coldstart/internal/atomicfile"
	"coldstart/internal/secrets/needs"
)

// MaxManifest is the most that Add reads. Kubernetes stores no more in one Secret.
const MaxManifest = 1 << 20

var (
	namespacePattern  = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	secretNamePattern = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,158}[a-z0-9])?$`) // It must fit in a file's name.
	secretKeyPattern  = regexp.MustCompile(`^[-._a-zA-Z0-9]{1,253}$`)
)

// manifest is a Secret as kubectl prints it, or a List of them.
type manifest struct {
	kyaml.ResourceMeta `yaml:",inline"`
	Type               string            `yaml:"type"`
	Immutable          bool              `yaml:"immutable"`
	Data               map[string]string `yaml:"data"`
	StringData         map[string]string `yaml:"stringData"`
	Items              []manifest        `yaml:"items"`
	// Unknown holds any other field.
	Unknown map[string]yaml.Node `yaml:",inline"`
}

// Add encrypts the owner's own Secrets, replacing those of the same name, and returns their files.
// namespace, if set, replaces theirs. It needs no private key.
func (v *Vault) Add(text []byte, namespace string) ([]string, error) {
	if len(v.recipients) == 0 {
		return nil, v.noKey()
	}
	manifests, err := parseManifests(text)
	if err != nil {
		return nil, err
	}
	files := atomicfile.Batch{}
	for i, m := range manifests {
		secret := needs.Secret{Namespace: cmp.Or(namespace, m.Namespace), Name: m.Name, Type: m.Type}
		file := secret.File(v.stack)
		err := cmp.Or(m.validate(secret), v.requireOwn(secret))
		if err == nil && files[file] != nil {
			err = fmt.Errorf("%s is given twice; keep one", secret)
		}
		if err != nil {
			return nil, fmt.Errorf("object %d of the input: %w", i+1, err)
		}
		if files[file], err = encrypt(sops.TreeBranches{m.document(secret).tree}, v.recipients); err != nil {
			return nil, err
		}
	}
	return slices.Sorted(maps.Keys(files)), v.commit(files)
}

func parseManifests(text []byte) (all []manifest, err error) {
	const example = "give it what `kubectl create secret ... --dry-run=client -o yaml` prints"
	if len(text) > MaxManifest {
		return nil, fmt.Errorf("the input is larger than %d KiB, which is all that a Secret holds", MaxManifest>>10)
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var m *manifest
		switch err := decoder.Decode(&m); {
		case errors.Is(err, io.EOF) && len(all) == 0:
			return nil, errors.New("the input holds no Secret; " + example)
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			// The parser's own message could quote a value.
			return nil, errors.New("the input is not the YAML or JSON of a Secret, with each key once and each value as text; " + example)
		case m == nil:
		case m.Kind == "List" || m.Kind == "SecretList":
			all = append(all, m.Items...)
		default:
			all = append(all, *m)
		}
	}
}

// validate quotes nothing that could be a value.
func (m manifest) validate(secret needs.Secret) error {
	_, encrypted := m.Unknown["sops"]
	switch {
	case m.Kind != "Secret":
		return errors.New("kind is not Secret; put other objects in a tier of your own")
	case encrypted:
		return errors.New("it is encrypted already; pipe it through `sops -d` first")
	case len(m.Unknown) > 0:
		return errors.New("it has a field that a Secret does not; indent the values under data or stringData")
	case secret.Namespace == "":
		return errors.New("metadata.namespace is not set; name one with --namespace")
	case !namespacePattern.MatchString(secret.Namespace):
		return errors.New("the namespace is not valid; use up to 63 lower-case letters, digits and dashes")
	case !secretNamePattern.MatchString(secret.Name):
		return errors.New("metadata.name is not valid; use up to 160 lower-case letters, digits, dots and dashes")
	}
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(m.Data)), slices.Sorted(maps.Keys(m.StringData))) {
		if !secretKeyPattern.MatchString(key) {
			return errors.New("a key under data or stringData is not valid; use letters, digits, dots, dashes and _")
		}
		if _, err := base64.StdEncoding.DecodeString(m.Data[key]); err != nil {
			return fmt.Errorf("data.%s is not base64; put plain text under stringData", key)
		}
	}
	return nil
}

func (v *Vault) requireOwn(secret needs.Secret) error {
	if secret.Namespace == fluxspec.Namespace && (secret.Name == fluxspec.GitSecretName || secret.Name == fluxspec.AgeSecretName) {
		return fmt.Errorf("`pulumi up` makes %s; choose another name", secret)
	}
	if slices.ContainsFunc(v.secrets, func(other needs.Secret) bool { return other.String() == secret.String() }) {
		return fmt.Errorf("%s belongs to the platform or an app; change its values with `coldstart secrets set`, or choose another name", secret)
	}
	return nil
}

// document leaves out what tied an exported Secret to its old owner. kubectl's annotation also repeats the values.
func (m manifest) document(secret needs.Secret) *document {
	d := newDocument(secret)
	putAll := func(entries map[string]string, at ...any) {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if !strings.HasPrefix(key, "kubectl.kubernetes.io/") && !strings.HasPrefix(key, "kustomize.toolkit.fluxcd.io/") {
				d.put(entries[key], append(slices.Clip(at), key)...)
			}
		}
	}
	putAll(m.Labels, "metadata", "labels")
	putAll(m.Annotations, "metadata", "annotations")
	if m.Immutable {
		d.tree, _ = d.tree.Set([]any{"immutable"}, true)
	}
	putAll(m.Data, "data")
	putAll(m.StringData, "stringData")
	return d
}
