package charts

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	yamlnode "go.yaml.in/yaml/v3"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/yaml"

	"coldstart/internal/atomicfile"
	"coldstart/internal/yamltext"
)

// LockFile records where each copy came from, relative to the project's root.
const LockFile = "gitops/vendor.lock.yaml"

// lock is the content of LockFile.
type lock struct {
	Files []Copy `json:"files"`
}

// Copy is one manifest that was copied into the repository.
type Copy struct {
	// URL is upstream's, whichever mirror served it.
	URL string `json:"url"`
	// Path is the copy's, from the project's root.
	Path   string `json:"path"`
	SHA256 string `json:"sha256"`
}

// Vendored says what Vendor did.
type Vendored struct {
	// Copied were downloaded; Verified were there already and match their checksums.
	Copied, Verified []Copy
}

// vendoring gathers every change before any is made.
type vendoring struct {
	*Reader
	Vendored
	project fs.FS
	earlier lock
	// copies are by path.
	copies map[string]Copy
	batch  atomicfile.Batch
}

// Vendor replaces each remote resource of each kustomization by a copy, so that Flux and the checker need
// nothing but the repository, and checks the copies made earlier. A URL's checksum is recorded at its first
// download and enforced from then on. On any problem it writes nothing.
func (r *Reader) Vendor(ctx context.Context, projectDir string) (Vendored, error) {
	unlock, err := atomicfile.Lock(ctx, projectDir)
	if err != nil {
		return Vendored{}, err
	}
	defer unlock()
	v := vendoring{Reader: r, project: os.DirFS(projectDir), copies: map[string]Copy{}, batch: atomicfile.Batch{}}
	text, err := fs.ReadFile(v.project, LockFile)
	if err == nil {
		err = yaml.UnmarshalStrict(text, &v.earlier)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Vendored{}, fmt.Errorf("%s cannot be read; restore it from git: %w", LockFile, err)
	}
	var problems []error
	err = fs.WalkDir(v.project, "gitops", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("%w; run this in the project's folder, or name it with --dir", err)
		}
		if !entry.IsDir() && slices.Contains(konfig.RecognizedKustomizationFileNames(), entry.Name()) {
			problems = append(problems, v.kustomization(ctx, name))
		}
		return ctx.Err()
	})
	if err = cmp.Or(err, ctx.Err(), errors.Join(problems...)); err != nil || len(v.copies)+len(v.earlier.Files) == 0 {
		return Vendored{}, err
	}
	text, _ = yaml.Marshal(lock{slices.SortedFunc(maps.Values(v.copies), func(a, b Copy) int { return strings.Compare(a.Path, b.Path) })}) // It is only text.
	v.batch[LockFile] = append([]byte("# Written by `coldstart vendor`, which checks each copy against its checksum.\n"), text...)
	return v.Vendored, v.batch.Commit(projectDir)
}

// kustomization goes through the resources of one. It is edited as text, so that its comments and layout survive.
func (v *vendoring) kustomization(ctx context.Context, file string) (problems error) {
	var parsed struct{ Resources []yamlnode.Node }
	text, err := fs.ReadFile(v.project, file)
	if err = cmp.Or(err, yamlnode.Unmarshal(text, &parsed)); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	lines := strings.SplitAfter(string(text), "\n")
	for _, resource := range parsed.Resources {
		local, err := v.resource(ctx, path.Dir(file), resource.Value)
		if i := min(resource.Line, len(lines)) - 1; err == nil && local != resource.Value {
			if !strings.Contains(lines[i], resource.Value) {
				err = errors.New("the URL is folded or escaped; write it plainly, on one line")
			}
			lines[i] = strings.Replace(lines[i], resource.Value, local, 1)
			v.batch[file] = []byte(strings.Join(lines, ""))
		}
		if err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s:%d: %w", file, resource.Line, err))
		}
	}
	return problems
}

// resource copies a remote one, or verifies one that is a copy. It returns what the kustomization in dir must list.
func (v *vendoring) resource(ctx context.Context, dir, resource string) (local string, err error) {
	if !strings.Contains(resource, "://") && !strings.HasPrefix(resource, "git@") && !strings.HasPrefix(resource, "github.com/") {
		if i := slices.IndexFunc(v.earlier.Files, func(c Copy) bool { return c.Path == path.Join(dir, resource) }); i >= 0 {
			err = v.verify(ctx, v.earlier.Files[i])
		}
		return resource, err
	}
	name, err := fileName(resource)
	if err != nil {
		return "", err
	}
	local = path.Join("upstream", name)
	return local, v.fetch(ctx, Copy{URL: resource, Path: path.Join(dir, local)})
}

var (
	manifestName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*\.(yaml|yml|json)$`)
	movingTarget = regexp.MustCompile(`/(latest|main|master|HEAD)/`)
)

// fileName returns the name of a URL's copy, and refuses what cannot be one.
func fileName(address string) (string, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil, u.User != nil, u.RawQuery != "", u.Scheme != "https", !manifestName.MatchString(path.Base(u.Path)):
		return "", errors.New("only a plain https URL of one manifest can be copied; list the base's files, or copy it yourself")
	case movingTarget.MatchString(u.Path):
		return "", fmt.Errorf("%s is not pinned; name a release in the URL", address)
	}
	return path.Base(u.Path), nil
}

func (v *vendoring) verify(ctx context.Context, c Copy) error {
	content, err := fs.ReadFile(v.project, c.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return v.fetch(ctx, c)
	} else if err != nil {
		return err
	}
	// Git may have converted the line endings on checkout.
	if checksum(content) != c.SHA256 && checksum(yamltext.Plain(content)) != c.SHA256 {
		return fmt.Errorf("%s was edited; delete it to get upstream's again, and make the change with a kustomize patch", c.Path)
	}
	v.Verified = append(v.Verified, c)
	return v.claim(c)
}

func (v *vendoring) fetch(ctx context.Context, c Copy) error {
	content, err := v.manifest(ctx, c.URL)
	if err != nil {
		return fmt.Errorf("%w; to use a mirror, set mirrors.manifests and pass --stack", err)
	}
	c.SHA256 = checksum(content)
	if i := slices.IndexFunc(v.earlier.Files, func(old Copy) bool { return old.URL == c.URL }); i >= 0 && v.earlier.Files[i].SHA256 != c.SHA256 {
		return fmt.Errorf("%s has SHA-256 %s, but was %s when first copied; if you trust the change, remove its entry from %s and list the URL again",
			c.URL, c.SHA256, v.earlier.Files[i].SHA256, LockFile)
	}
	v.batch[c.Path], v.Copied = content, append(v.Copied, c)
	return v.claim(c)
}

// claim refuses two URLs whose copies would be the same file.
func (v *vendoring) claim(c Copy) error {
	if other, taken := v.copies[c.Path]; taken && other.URL != c.URL {
		return fmt.Errorf("%s and %s would both be %s; remove one, or list it in another folder", other.URL, c.URL, c.Path)
	}
	v.copies[c.Path] = c
	return nil
}

func checksum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }
