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

func (c *Cluster) storage(name string) (*storage, error) {
	if s := c.storages[name]; s != nil {
		return s, nil
	}
	return nil, fmt.Errorf("storage '%s' does not exist", name)
}

// write makes or grows a volume.
func (c *Cluster) write(h *host, id string, size int64) error {
	s, err := c.storage(Drive{File: id}.Storage())
	if err != nil {
		return err
	}
	if s.full {
		return fmt.Errorf("writing '%s' failed: No space left on device", id)
	}
	h.volumes[id] = size
	return nil
}

func (r *request) listStorages() (any, error) {
	type row struct {
		Storage string `json:"storage"`
		Type    string `json:"type"`
		Content string `json:"content"`
		Active  int    `json:"active"`
		Enabled int    `json:"enabled"`
		Shared  int    `json:"shared"`
		Total   int64  `json:"total"`
		Avail   int64  `json:"avail"`
	}
	rows := []row{}
	for _, name := range slices.Sorted(maps.Keys(r.storages)) {
		s := r.storages[name]
		entry := row{Storage: name, Type: "lvmthin", Content: strings.Join(s.content, ","), Active: 1, Enabled: 1, Total: 4 << 40}
		if s.directory {
			entry.Type = "dir"
		}
		if !s.full {
			entry.Avail = entry.Total
		}
		if r.may("Datastore.Audit", "Datastore.AllocateSpace") {
			rows = append(rows, entry)
		}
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
	v := Volume{ID: id, Content: ContentImages, Format: cmp.Or(strings.TrimPrefix(path.Ext(id), "."), "raw"), Size: h.volumes[id]}
	if strings.Contains(id, ":"+ContentImport+"/") {
		v.Content = ContentImport
	}
	return v
}

func (r *request) listVolumes() (any, error) {
	name := r.http.PathValue("storage")
	_, missing := r.storage(name)
	rows := []Volume{}
	for _, id := range slices.Sorted(maps.Keys(r.node.volumes)) {
		if v := r.node.volume(id); strings.HasPrefix(id, name+":") && v.Content == cmp.Or(r.params["content"], v.Content) {
			rows = append(rows, v)
		}
	}
	return rows, cmp.Or(r.require("/storage/"+name, "Datastore.Audit", "Datastore.AllocateSpace"), missing)
}

// volumeInPath returns the volume's id, which the path may give without its storage.
func (r *request) volumeInPath() string {
	prefix := r.http.PathValue("storage") + ":"
	return prefix + strings.TrimPrefix(r.http.PathValue("volume"), prefix)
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
	name := r.http.PathValue("storage")
	_, missing := r.storage(name)
	if err := cmp.Or(missing, r.require("/storage/"+name, "Datastore.Allocate")); err != nil {
		return nil, err
	}
	// The plugin does not wait for this task before it downloads the same file again.
	delete(r.node.volumes, r.volumeInPath())
	return r.fork("imgdel", name, func() error { return nil })
}

var (
	importPattern = regexp.MustCompile(`^[a-zA-Z0-9.+=_-]+\.(ova|qcow2|raw|vmdk)$`)
	hashes        = map[string]func() hash.Hash{"": sha256.New, "sha256": sha256.New, "sha512": sha512.New}
	web           = &http.Client{Timeout: time.Minute}
)

// fetch asks for a URL as a host would, and copies the answer to body.
func (r *request) fetch(method string, body io.Writer) (size int64, err error) {
	r.unlocked(func() {
		var request *http.Request
		var response *http.Response
		if request, err = http.NewRequest(method, r.params["url"], nil); err != nil {
			return
		}
		if response, err = web.Do(request); err != nil {
			return
		}
		defer response.Body.Close()
		if size, err = io.Copy(body, response.Body); response.StatusCode != http.StatusOK {
			err = fmt.Errorf("invalid server response: '%s'", response.Status)
		}
		size = max(size, response.ContentLength)
	})
	return size, err
}

func (r *request) queryURL() (any, error) {
	if err := r.requireNetwork(); err != nil {
		return nil, err
	}
	size, err := r.fetch(http.MethodHead, io.Discard)
	return struct {
		Filename string `json:"filename"`
		Size     int64  `json:"size,omitempty"`
	}{path.Base(r.params["url"]), size}, err
}

func (r *request) download() (any, error) {
	name, content, file := r.http.PathValue("storage"), r.params["content"], r.params["filename"]
	checksum, algorithm := r.params["checksum"], r.params["checksum-algorithm"]
	s, missing := r.storage(name)
	if err := cmp.Or(r.require("/storage/"+name, "Datastore.AllocateTemplate"), r.requireNetwork(), missing); err != nil {
		return nil, err
	}
	switch {
	case hashes[algorithm] == nil || (checksum == "") != (algorithm == ""):
		return nil, badParameter("checksum-algorithm", "the lab takes sha256 or sha512, together with a checksum")
	case content != ContentImport || r.before(8, 3):
		return nil, badParameter("content", "upload content-type '%s' is not allowed", content)
	case !s.directory:
		return nil, errors.New("can't upload to storage type 'lvmthin', not a file based storage")
	case !slices.Contains(s.content, content):
		return nil, fmt.Errorf("storage '%s' is not configured for content-type '%s'", name, content)
	case !importPattern.MatchString(file), r.before(8, 4) && path.Ext(file) != ".ova":
		return nil, badParameter("filename", "invalid filename or wrong extension")
	}
	id := name + ":" + content + "/" + file
	return r.fork("download", file, func() error {
		if r.node.volumes[id] != 0 {
			return fmt.Errorf("refusing to override existing file '%s'", id)
		}
		digest := hashes[algorithm]()
		size, err := r.fetch(http.MethodGet, digest)
		if err != nil {
			return fmt.Errorf("download failed: %w", err)
		}
		if got := hex.EncodeToString(digest.Sum(nil)); checksum != "" && !strings.EqualFold(got, checksum) {
			return fmt.Errorf("checksum mismatch: got '%s' != expect '%s'", got, checksum)
		}
		return r.write(r.node, id, size)
	})
}
