package proxmox

import (
	"cmp"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
)

// The content types that the lab's storages serve.
const (
	ContentImages = "images"
	ContentImport = "import"
)

// storage is defined once for the cluster, and each host has its own volumes on it.
type storage struct {
	// A directory can hold any content. Otherwise this is a thin pool, which holds only disks.
	directory bool
	content   []string
	full      bool
}

// AddStorage makes a storage exist on every host, and hold that content if its type can.
func (c *Cluster) AddStorage(name, content string) {
	defer c.lock()()
	if s := c.storages[name]; s == nil {
		c.storages[name] = &storage{directory: content != ContentImages, content: []string{content}}
	} else if s.directory && !slices.Contains(s.content, content) {
		s.content = append(s.content, content)
	}
}

// SetStorageFull decides whether making, growing and downloading volumes fails on a storage.
func (c *Cluster) SetStorageFull(name string, full bool) {
	c.AddStorage(name, ContentImages)
	defer c.lock()()
	c.storages[name].full = full
}

const noStorage = "storage '%s' does not exist"

// write makes or grows a volume.
func (c *Cluster) write(h *host, id string, size int64) error {
	name := Drive{File: id}.Storage()
	s := c.storages[name]
	if s == nil {
		return fmt.Errorf(noStorage, name)
	}
	if s.full {
		return fmt.Errorf("writing '%s' failed: No space left on device", id)
	}
	h.volumes[id] = size
	return nil
}

func (r *request) listStorages() (any, error) {
	if !r.may("Datastore.Audit", "Datastore.AllocateSpace") {
		return listNothing(r)
	}
	const total int64 = 4 << 40
	var rows []object
	for _, name := range slices.Sorted(maps.Keys(r.storages)) {
		s := r.storages[name]
		rows = append(rows, object{
			"storage": name, "type": either(s.directory, "dir", "lvmthin"), "content": strings.Join(s.content, ","),
			"active": 1, "enabled": 1, "shared": 0, "total": total, "avail": either(s.full, 0, total),
		})
	}
	return rows, nil
}

// Volume is a disk or a file on a storage.
type Volume struct {
	ID      string `json:"volid"`
	Content string `json:"content"`
	Format  string `json:"format"`
	Size    int64  `json:"size"`
}

func (h *host) volume(id string) Volume {
	content := either(strings.Contains(id, ":"+ContentImport+"/"), ContentImport, ContentImages)
	return Volume{ID: id, Content: content, Format: cmp.Or(strings.TrimPrefix(path.Ext(id), "."), "raw"), Size: h.volumes[id]}
}

func (r *request) listVolumes() (any, error) {
	rows := []Volume{}
	for _, id := range slices.Sorted(maps.Keys(r.node.volumes)) {
		if v := r.node.volume(id); strings.HasPrefix(id, r.store+":") && v.Content == cmp.Or(r.params["content"], v.Content) {
			rows = append(rows, v)
		}
	}
	return rows, nil
}

// volumeInPath returns the volume's id, which the path may give without its storage.
func (r *request) volumeInPath() string {
	return r.store + ":" + strings.TrimPrefix(r.http.PathValue("volume"), r.store+":")
}

func (r *request) readVolume() (any, error) {
	v := r.node.volume(r.volumeInPath())
	err := r.requireVolume(v.ID, "")
	if err == nil && v.Size == 0 {
		err = fmt.Errorf("volume '%s' does not exist", v.ID)
	}
	return v, err
}

// deleteVolume succeeds for a file that is not there.
func (r *request) deleteVolume() (any, error) {
	// The plugin does not wait for this task before it downloads the same file again.
	delete(r.node.volumes, r.volumeInPath())
	return r.fork("imgdel", r.store, func() error { return nil })
}

var (
	importPattern = regexp.MustCompile(`^[a-zA-Z0-9.+=_-]+\.(ova|qcow2|raw|vmdk)$`)
	hashes        = map[string]func() hash.Hash{"": sha256.New, "sha256": sha256.New, "sha512": sha512.New}
	web           = &http.Client{Timeout: time.Minute}
)

// fetch asks for a URL as a host would, and copies the answer to body.
func (r *request) fetch(ask func(url string) (*http.Response, error), body io.Writer) (int64, error) {
	defer r.unlock()()
	response, err := ask(r.params["url"])
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("invalid server response: '%s'", response.Status)
	}
	size, err := io.Copy(body, response.Body)
	return max(size, response.ContentLength), err
}

func (r *request) queryURL() (any, error) {
	if err := r.requireNetwork(); err != nil {
		return nil, err
	}
	size, err := r.fetch(web.Head, io.Discard)
	return object{"filename": path.Base(r.params["url"]), "size": either(size > 0, &size, nil)}, err
}

func (r *request) download() (any, error) {
	name, content, file := r.store, r.params["content"], r.params["filename"]
	checksum, algorithm := r.params["checksum"], r.params["checksum-algorithm"]
	if err := r.requireNetwork(); err != nil {
		return nil, err
	}
	var major, minor int
	_, _ = fmt.Sscanf(r.version, "%d.%d", &major, &minor)
	switch s := r.storages[name]; {
	case hashes[algorithm] == nil || (checksum == "") != (algorithm == ""):
		return nil, badParameter("checksum-algorithm", "the lab takes sha256 or sha512, together with a checksum")
	case content != ContentImport:
		return nil, badParameter("content", "upload content-type '%s' is not allowed", content)
	case !s.directory:
		return nil, errors.New("can't upload to storage type 'lvmthin', not a file based storage")
	case !slices.Contains(s.content, content):
		return nil, fmt.Errorf("storage '%s' is not configured for content-type '%s'", name, content)
	case !importPattern.MatchString(file), major < 8, major == 8 && minor < 4: // Before 8.4, Proxmox downloads no disk image.
		return nil, badParameter("filename", "invalid filename or wrong extension")
	}
	id := name + ":" + content + "/" + file
	return r.fork("download", file, func() error {
		if r.node.volumes[id] != 0 {
			return fmt.Errorf("refusing to override existing file '%s'", id)
		}
		digest := hashes[algorithm]()
		size, err := r.fetch(web.Get, digest)
		if err != nil {
			return fmt.Errorf("download failed: %w", err)
		}
		if got := hex.EncodeToString(digest.Sum(nil)); checksum != "" && !strings.EqualFold(got, checksum) {
			return fmt.Errorf("checksum mismatch: got '%s' != expect '%s'", got, checksum)
		}
		return r.write(r.node, id, size)
	})
}
