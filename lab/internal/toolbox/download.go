package toolbox

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"

	"coldstart/internal/atomicfile"
	"coldstart/lab/internal/images"
)

// folder holds what came from one address. A new version has a new address, and so a new folder.
func (b *Box) folder(d Download) string {
	return filepath.Join(b.Cache, "downloads", fmt.Sprintf("%s-%.4x", strings.ReplaceAll(path.Base(d.Address), ":", "-"), sha256.Sum256([]byte(d.Address))))
}

func (b *Box) downloaded(t Tool) string { return filepath.Join(b.folder(t.Download), t.Name) }

// fromMakers gets what it can of the makers' own builds, and says why it cannot get the rest.
// The downloads run together, so that servers which do not answer cost one wait.
func (b *Box) fromMakers(ctx context.Context, tools []Tool) {
	var running sync.WaitGroup
	defer running.Wait()
	started := map[Download]bool{}
	for _, t := range tools {
		if d := t.Download; d.Address != "" && !started[d] {
			started[d] = true
			held := slices.DeleteFunc(slices.Clone(Catalog), func(other Tool) bool { return other.Download != d })
			running.Go(func() {
				if err := b.download(ctx, d, held...); err != nil {
					b.Progress.Notef("%v", err)
				}
			})
		}
	}
}

// download takes tools out of a release file or an image. It keeps all of them or none.
func (b *Box) download(ctx context.Context, d Download, tools ...Tool) error {
	draft, wanted, fetch := b.folder(d)+".part", programs{}, b.release
	for _, t := range tools {
		wanted[cmp.Or(t.File, t.Name)] = filepath.Join(draft, t.Name)
	}
	if d.Checksums == "" {
		fetch = b.image
	}
	return b.Progress.Step("download "+d.Address, func() error {
		defer os.RemoveAll(draft)
		if err := cmp.Or(os.RemoveAll(draft), os.MkdirAll(draft, 0o755)); err != nil {
			return err
		}
		if err := fetch(ctx, d, wanted); err != nil {
			return err
		}
		if len(wanted) > 0 {
			return fmt.Errorf("it holds no program called %s", strings.Join(slices.Sorted(maps.Keys(wanted)), " or "))
		}
		return cmp.Or(os.RemoveAll(b.folder(d)), os.Rename(draft, b.folder(d)))
	})
}

// release unpacks a file only once all of it has matched its checksum.
func (b *Box) release(ctx context.Context, d Download, wanted programs) error {
	sum, err := b.published(ctx, d)
	if err != nil {
		return err
	}
	file, err := b.web.get(ctx, d.Address, maxRelease)
	if err != nil {
		return err
	}
	if got := digest.FromBytes(file); got != sum {
		return fmt.Errorf("its checksum is %s, but its maker published %s", got, sum)
	}
	if !strings.HasSuffix(d.Address, ".tar.gz") {
		return wanted.save(path.Base(d.Address), file)
	}
	archive, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		return err
	}
	return wanted.extract(archive)
}

// image reads all of an image first, since the registry's client checks a layer's digest at its end.
func (b *Box) image(ctx context.Context, d Download, wanted programs) error {
	once := remote.WithRetryPredicate(func(error) bool { return false }) // A silent server costs one wait.
	_, image, err := images.Resolve(ctx, b.web, d.Address, once)
	if err != nil {
		return err
	}
	sum, sumErr := image.Digest()
	archive, err := io.ReadAll(mutate.Extract(image))
	if err := cmp.Or(sumErr, err); err != nil {
		return err
	}
	return cmp.Or(b.remember(d, digest.Digest(sum.String())), wanted.extract(bytes.NewReader(archive)))
}

// published returns the maker's checksum of a release file, from a list as sha256sum prints it or from a file of that sum alone.
func (b *Box) published(ctx context.Context, d Download) (digest.Digest, error) {
	list, err := b.web.get(ctx, d.Checksums, maxList)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(list)) {
		fields := strings.Fields(line)
		if len(fields) == 1 || len(fields) == 2 && path.Base(fields[1]) == path.Base(d.Address) {
			if sum := digest.NewDigestFromEncoded(digest.SHA256, fields[0]); sum.Validate() == nil {
				return sum, b.remember(d, sum)
			}
		}
	}
	return "", fmt.Errorf("%s has no SHA-256 checksum of it", d.Checksums)
}

// remember refuses a checksum that is not the one that was first published for this address.
func (b *Box) remember(d Download, sum digest.Digest) error {
	file := b.folder(d) + ".checksum"
	first, err := os.ReadFile(file)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return atomicfile.Write(file, []byte(sum))
	case err == nil && string(first) != string(sum):
		return fmt.Errorf("its published checksum has changed from %s to %s; if you trust the new one, delete %s", first, sum, file)
	}
	return err
}

// programs maps the name of each program that is still to be found in a download to the path that it goes to.
type programs map[string]string

func (p programs) extract(archive io.Reader) error {
	for files := tar.NewReader(archive); len(p) > 0; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if name := path.Base(header.Name); p[name] != "" && header.Typeflag == tar.TypeReg && header.Mode&0o111 != 0 {
			program, err := io.ReadAll(files)
			if err = cmp.Or(err, p.save(name, program)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p programs) save(name string, program []byte) error {
	defer delete(p, name)
	return atomicfile.Create(p[name], program, 0o755)
}
