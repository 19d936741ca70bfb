// Package vendoring copies the remote manifests that gitops/ refers to into the
// tree, so that Flux and the checker need nothing but the repository.
package vendoring

import (
	"context"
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
	"coldstart/internal/settings"
	"coldstart/internal/yamltext"
)

// folder holds the copies, beside the kustomization that uses them.
const folder = "upstream"

// Options tune Vendor.
type Options struct {
	Mirror settings.Mirror
}

// Result says what Vendor did.
type Result struct {
	// Copied were downloaded; Verified were there already and match their checksums.
	Copied, Verified []File
}

// Vendor replaces each remote resource of each kustomization by a copy, and
// checks the copies made earlier. A URL's checksum is recorded at its first
// download and enforced from then on. On any problem it writes nothing.
func Vendor(ctx context.Context, projectDir string, options Options) (Result, error) {
	unlock, err := atomicfile.Lock(ctx, projectDir)
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	lock, err := ReadLock(projectDir)
	if err != nil {
		return Result{}, err
	}
	kustomizations, err := readKustomizations(projectDir)
	if err != nil {
		return Result{}, err
	}
	p := plan{dir: projectDir, mirror: options.Mirror, lock: lock, copies: map[string][]byte{}, edits: map[string][]byte{}, files: map[string]File{}}
	var problems []error
	for _, k := range kustomizations {
		for _, resource := range k.resources {
			if err := p.add(ctx, k, resource); ctx.Err() != nil {
				return Result{}, ctx.Err()
			} else if err != nil {
				problems = append(problems, fmt.Errorf("%s:%d: %w", k.path, resource.Line, err))
			}
		}
	}
	if len(problems) > 0 {
		return Result{}, errors.Join(problems...)
	}
	return p.result, p.write()
}

// plan gathers every change before any is made. Its maps are by path.
type plan struct {
	dir           string
	mirror        settings.Mirror
	lock          Lock
	copies, edits map[string][]byte
	files         map[string]File
	result        Result
}

func (p *plan) locked(match func(File) bool) (File, bool) {
	if i := slices.IndexFunc(p.lock.Files, match); i >= 0 {
		return p.lock.Files[i], true
	}
	return File{}, false
}

func (p *plan) add(ctx context.Context, k *kustomization, resource yaml.Node) error {
	if !isRemote(resource.Value) {
		target := path.Join(path.Dir(k.path), resource.Value)
		if file, ok := p.locked(func(f File) bool { return f.Path == target }); ok {
			return p.verify(ctx, file)
		}
		return nil
	}
	name, err := fileName(resource.Value)
	if err != nil {
		return err
	}
	local := path.Join(folder, name)
	file := File{URL: resource.Value, Path: path.Join(path.Dir(k.path), local)}
	if earlier, ok := p.locked(func(f File) bool { return f.URL == file.URL }); ok {
		file.SHA256 = earlier.SHA256
	}
	if !k.replace(resource, local) {
		return errors.New("the URL is folded or escaped; write it plainly, on one line")
	}
	p.edits[k.path] = k.text()
	return p.fetch(ctx, file)
}

func isRemote(resource string) bool {
	return strings.Contains(resource, "://") || strings.HasPrefix(resource, "git@") || strings.HasPrefix(resource, "github.com/")
}

// claim refuses two URLs whose copies would be the same file.
func (p *plan) claim(file File) error {
	if other, taken := p.files[file.Path]; taken && other.URL != file.URL {
		return fmt.Errorf("%s and %s would both be %s; remove one, or list it in another folder", other.URL, file.URL, file.Path)
	}
	p.files[file.Path] = file
	return nil
}

func (p *plan) verify(ctx context.Context, file File) error {
	content, err := os.ReadFile(filepath.Join(p.dir, file.Path))
	if errors.Is(err, fs.ErrNotExist) {
		return p.fetch(ctx, file)
	} else if err != nil {
		return err
	}
	// Git may have converted the line endings on checkout.
	if checksum(content) != file.SHA256 && checksum(yamltext.Plain(content)) != file.SHA256 {
		return fmt.Errorf("%s was edited; delete it to get upstream's again, and make the change with a kustomize patch", file.Path)
	}
	p.result.Verified = append(p.result.Verified, file)
	return p.claim(file)
}

func (p *plan) fetch(ctx context.Context, file File) error {
	content, err := download(ctx, p.mirror.URL(file.URL))
	if err != nil {
		return err
	}
	sum := checksum(content)
	if file.SHA256 != "" && file.SHA256 != sum {
		return fmt.Errorf("%s has SHA-256 %s, but was %s when first copied; if you trust the change, remove its entry from %s and list the URL again",
			file.URL, sum, file.SHA256, LockFile)
	}
	file.SHA256 = sum
	p.copies[file.Path] = content
	p.result.Copied = append(p.result.Copied, file)
	return p.claim(file)
}

// write changes the copies, the lock file and the kustomizations together.
func (p *plan) write() error {
	if len(p.files)+len(p.lock.Files) == 0 {
		return nil
	}
	var lock Lock
	for _, file := range slices.Sorted(maps.Keys(p.files)) {
		lock.Files = append(lock.Files, p.files[file])
	}
	text, err := lock.text()
	if err != nil {
		return err
	}
	batch := atomicfile.Batch{LockFile: text}
	maps.Copy(batch, p.copies)
	maps.Copy(batch, p.edits)
	return batch.Commit(p.dir)
}
