package toolbox

import (
	"archive/tar"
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

	"github.com/opencontainers/go-digest"

	"coldstart/internal/atomicfile"
)

// folder holds what came from one address. A new version has a new address, and so a new folder.
func (b *Box) folder(d Download) string {
	return filepath.Join(b.Cache, "downloads", fmt.Sprintf("%s-%.4x", strings.ReplaceAll(path.Base(d.Address), ":", "-"), sha256.Sum256([]byte(d.Address))))
}

func (b *Box) downloaded(t Tool) string { return filepath.Join(b.folder(t.Download), t.Name) }

// fromMakers gets what it can of the makers' own builds, and says why it cannot get the rest.
// The downloads run together, so that servers which do not answer cost one wait.
func (b *Box) fromMakers(ctx context.Context, tools []Tool) {
	try := func(step string, do func() error) {
		if err := b.Progress.Step(step, do); err != nil {
			b.Progress.Notef("%v", err)
		}
	}
	plugins := slices.DeleteFunc(slices.Clone(tools), func(t Tool) bool { return t.Plugin == "" })
	pulumi, _ := lookUp("pulumi")
	if len(plugins) > 0 {
		tools = append(b.missing([]Tool{pulumi}), tools...)
	}
	var running sync.WaitGroup
	started := map[Download]bool{}
	for _, t := range tools {
		if d := t.Download; d.Address != "" && t.Plugin == "" && !started[d] {
			started[d] = true
			running.Go(func() { try("download "+d.Address, func() error { return b.download(ctx, d, heldBy(d)...) }) })
		}
	}
	running.Wait()
	for _, t := range plugins {
		if cli := b.find(pulumi); cli != "" {
			try("install "+t.Name+" with Pulumi", func() error { return b.installPlugin(ctx, cli, t) })
		}
	}
}

func heldBy(d Download) []Tool {
	return slices.DeleteFunc(slices.Clone(Catalog), func(t Tool) bool { return t.Download != d })
}

// download takes tools out of a release file or an image.
func (b *Box) download(ctx context.Context, d Download, tools ...Tool) error {
	folder := b.folder(d)
	draft := folder + ".part"
	defer func() { _ = os.RemoveAll(draft) }()
	if err := cmp.Or(os.RemoveAll(draft), os.MkdirAll(draft, 0o755), os.MkdirAll(folder, 0o755)); err != nil {
		return err
	}
	wanted := programs{}
	for _, t := range tools {
		wanted[cmp.Or(t.File, t.Name)] = filepath.Join(draft, t.Name)
	}
	fetch, drafts := b.release, slices.Collect(maps.Values(wanted))
	if d.Checksums == "" {
		fetch = b.image
	}
	if err := fetch(ctx, d, wanted); err != nil {
		return err
	}
	if len(wanted) > 0 {
		return fmt.Errorf("it holds no program called %s", strings.Join(slices.Sorted(maps.Keys(wanted)), " or "))
	}
	for _, file := range drafts {
		if err := os.Rename(file, filepath.Join(folder, filepath.Base(file))); err != nil {
			return err
		}
	}
	return nil
}

func (b *Box) release(ctx context.Context, d Download, wanted programs) error {
	sum, err := b.published(ctx, d)
	if err != nil {
		return err
	}
	body, err := b.web.get(ctx, d.Address)
	if err != nil {
		return err
	}
	defer body.Close()
	return verified(body, sum, func(file io.Reader) error {
		if strings.HasSuffix(d.Address, ".tar.gz") {
			return wanted.extract(file)
		}
		return wanted.save(path.Base(d.Address), file)
	})
}

// published returns the maker's checksum of a release file, from a list as sha256sum prints it or from a file of that sum alone.
func (b *Box) published(ctx context.Context, d Download) (digest.Digest, error) {
	body, err := b.web.get(ctx, d.Checksums)
	if err != nil {
		return "", err
	}
	defer body.Close()
	list, err := io.ReadAll(io.LimitReader(body, 1<<20))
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

// verified passes a download to use, but only once all of it has matched its checksum.
func verified(body io.Reader, want digest.Digest, use func(io.Reader) error) error {
	file, err := os.CreateTemp("", "coldstart-download-")
	if err != nil {
		return err
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return err
	}
	got, err := digest.FromReader(io.TeeReader(body, file))
	if err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("its checksum is %s, but its maker published %s", got, want)
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	return use(file)
}

// programs maps the name of each program that is still to be found in a download to the path that it goes to.
type programs map[string]string

func (p programs) extract(archive io.Reader) error {
	plain, err := gzip.NewReader(archive)
	if err != nil {
		return err
	}
	for files := tar.NewReader(plain); len(p) > 0; {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if name := path.Base(header.Name); p[name] != "" && header.Typeflag == tar.TypeReg && header.Mode&0o111 != 0 {
			if err := p.save(name, files); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p programs) save(name string, content io.Reader) error {
	file, err := os.OpenFile(p[name], os.O_CREATE|os.O_WRONLY|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	delete(p, name)
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
