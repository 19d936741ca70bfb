//go:build linux

package proxmox

import (
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Download is the inputs of a download/file:File.
type Download struct {
	NodeName           string `json:"nodeName"`
	DatastoreID        string `json:"datastoreId"`
	ContentType        string `json:"contentType"`
	URL                string `json:"url"`
	FileName           string `json:"fileName"`
	Checksum           string `json:"checksum"`
	ChecksumAlgorithm  string `json:"checksumAlgorithm"`
	OverwriteUnmanaged bool   `json:"overwriteUnmanaged"`
}

func (d Download) volume() string {
	if d.FileName == "" {
		d.FileName = path.Base(d.URL)
	}
	return fmt.Sprintf("%s:%s/%s", d.DatastoreID, d.ContentType, d.FileName)
}

// Resource is one row of /cluster/resources.
type Resource struct {
	Type   string `json:"type"`
	Node   string `json:"node"`
	VMID   int    `json:"vmid"`
	Name   string `json:"name"`
	Status string `json:"status"`
	Tags   string `json:"tags"`
}

type task struct {
	Status     string `json:"status"`
	ExitStatus string `json:"exitstatus,omitempty"`
}

type endpoint func(*http.Request) (any, error)

// Handler serves the API under /api2/json.
func (c *Cluster) Handler() http.Handler {
	const vm = "/nodes/{host}/qemu/{id}"
	mux := http.NewServeMux()
	for pattern, serve := range map[string]endpoint{
		"GET /version": func(*http.Request) (any, error) { return map[string]string{"version": "9.0.0", "release": "9.0"}, nil },

		"GET /cluster/resources":                c.listResources,
		"GET /nodes/{host}/tasks/{upid}/status": c.taskStatus,

		"GET /nodes":                c.listHosts,
		"GET /nodes/{host}/storage": listStorages,
		"GET /nodes/{host}/network": c.listBridges,
		"GET /access/permissions":   c.permissions,

		"POST /nodes/{host}/storage/{store}/download-url":          c.download,
		"GET /nodes/{host}/storage/{store}/content/{volume...}":    c.file,
		"DELETE /nodes/{host}/storage/{store}/content/{volume...}": c.file,

		"POST /nodes/{host}/qemu":         func(r *http.Request) (any, error) { return withVM(r, c.create) },
		"PUT " + vm + "/config":           c.onGuest(func(g *Guest, r *http.Request) (any, error) { return withVM(r, g.configure) }),
		"GET " + vm + "/config":           c.onGuest(func(g *Guest, _ *http.Request) (any, error) { return g.Config(), nil }),
		"GET " + vm + "/pending":          c.onGuest(func(g *Guest, _ *http.Request) (any, error) { return g.pending(), nil }),
		"GET " + vm + "/status/current":   c.onGuest(func(g *Guest, _ *http.Request) (any, error) { return g.resource(), nil }),
		"POST " + vm + "/status/start":    c.asTask((*Guest).Start),
		"POST " + vm + "/status/shutdown": c.asTask(func(g *Guest) error { g.Shutdown(); return nil }),
		"POST " + vm + "/status/stop":     c.asTask(func(g *Guest) error { g.Kill(); return nil }),
		"DELETE " + vm:                    c.asTask(c.destroy),
	} {
		mux.Handle(strings.Replace(pattern, " ", " /api2/json", 1), c.authorized(serve))
	}
	mux.HandleFunc("GET /api2/json/cluster/nextid", c.nextID)
	return mux
}

func (c *Cluster) authorized(serve endpoint) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var reply struct {
			Data    any    `json:"data"`
			Message string `json:"message,omitempty"`
		}
		host := r.PathValue("host")
		c.mu.Lock()
		allowed, known := r.Header.Get("Authorization") == "PVEAPIToken="+c.token, host == "" || slices.Contains(c.hosts, host)
		c.mu.Unlock()
		var err error
		status := http.StatusInternalServerError
		switch {
		case !allowed:
			status, err = http.StatusUnauthorized, errors.New("authentication failure")
		case !known:
			err = fmt.Errorf("hostname lookup '%s' failed", host)
		default:
			reply.Data, err = serve(r)
		}
		w.Header().Set("Content-Type", "application/json")
		if err != nil {
			reply.Data, reply.Message = nil, err.Error()
			w.WriteHeader(status)
		}
		_ = json.NewEncoder(w).Encode(reply)
	}
}

func withVM(r *http.Request, use func(VM) error) (any, error) {
	var vm VM
	if err := json.NewDecoder(r.Body).Decode(&vm); err != nil {
		return nil, err
	}
	return nil, use(vm)
}

func (c *Cluster) onGuest(serve func(*Guest, *http.Request) (any, error)) endpoint {
	return func(r *http.Request) (any, error) {
		id, _ := strconv.Atoi(r.PathValue("id"))
		g, err := c.guest(r.PathValue("host"), id)
		if err != nil {
			return nil, err
		}
		return serve(g, r)
	}
}

// asTask answers at once with a task's id. Only the task tells of a failure.
func (c *Cluster) asTask(work func(*Guest) error) endpoint {
	return c.onGuest(func(g *Guest, r *http.Request) (any, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		id := fmt.Sprintf("UPID:%s:%08X:00000000:%08X:qmtask:%s:%s:",
			r.PathValue("host"), len(c.tasks), time.Now().Unix(), r.PathValue("id"), strings.Split(c.token, "=")[0])
		t := &task{Status: "running"}
		c.tasks[id] = t
		go func() {
			err := work(g)
			c.mu.Lock()
			defer c.mu.Unlock()
			if *t = (task{"stopped", "OK"}); err != nil {
				t.ExitStatus = err.Error()
			}
		}()
		return id, nil
	})
}

func (c *Cluster) taskStatus(r *http.Request) (any, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.tasks[r.PathValue("upid")]; t != nil {
		return *t, nil
	}
	return nil, errors.New("no such task")
}

func (g *Guest) resource() Resource {
	vm := g.Config()
	return Resource{Type: "qemu", Node: vm.NodeName, VMID: vm.VMID, Name: vm.Name, Status: g.Status(), Tags: strings.Join(slices.Sorted(slices.Values(vm.Tags)), ";")}
}

func (c *Cluster) listResources(*http.Request) (any, error) {
	rows := []Resource{}
	for _, g := range c.Guests() {
		rows = append(rows, g.resource())
	}
	return rows, nil
}

func (c *Cluster) file(r *http.Request) (any, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	key := [2]string{r.PathValue("host"), r.PathValue("volume")}
	size, ok := c.files[key]
	if !ok {
		return nil, fmt.Errorf("volume '%s' %s", key[1], missing)
	}
	if r.Method == http.MethodDelete {
		delete(c.files, key)
	}
	return size, nil
}

func (c *Cluster) download(r *http.Request) (any, error) {
	var d Download
	if err := json.NewDecoder(r.Body).Decode(&d); err != nil {
		return nil, err
	}
	key := [2]string{r.PathValue("host"), d.volume()}
	if d.ContentType != "import" || !slices.Contains([]string{".qcow2", ".raw", ".vmdk"}, path.Ext(key[1])) {
		return nil, fmt.Errorf("%s: invalid filename or wrong extension for a disk image", key[1])
	}
	size, err := fetch(d)
	if err != nil {
		return nil, fmt.Errorf("download of %s failed: %w", d.URL, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, taken := c.files[key]; taken && !d.OverwriteUnmanaged {
		return nil, fmt.Errorf("refusing to override existing file '%s'", key[1])
	}
	c.files[key] = size
	return size, nil
}

func fetch(d Download) (int64, error) {
	newHash, ok := map[string]func() hash.Hash{"": sha256.New, "sha256": sha256.New, "sha512": sha512.New}[d.ChecksumAlgorithm]
	if !ok || (d.Checksum == "") != (d.ChecksumAlgorithm == "") {
		return 0, errors.New("checksum needs a checksum-algorithm of sha256 or sha512, and the reverse")
	}
	response, err := (&http.Client{Timeout: time.Minute}).Get(d.URL)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return 0, errors.New(response.Status)
	}
	digest := newHash()
	size, err := io.Copy(digest, response.Body)
	if got := hex.EncodeToString(digest.Sum(nil)); err == nil && d.Checksum != "" && !strings.EqualFold(got, d.Checksum) {
		err = fmt.Errorf("checksum mismatch: got '%s' != expect '%s'", got, d.Checksum)
	}
	return size, err
}
