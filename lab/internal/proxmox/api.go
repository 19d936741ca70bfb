package proxmox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"coldstart/lab/internal/proc"
)

// route is one method of the API.
type route struct {
	pattern string
	// parameters are the names that it takes. With * among them, serve checks the rest.
	parameters string
	// privileges are those of which it needs one, on the VM or the storage in the path.
	privileges string
	serve      func(*request) (any, error)
}

const (
	vmPath      = "/nodes/{node}/qemu/{vmid}"
	storagePath = "/nodes/{node}/storage/{storage}"
)

var routes = []route{
	{"GET /version", "", "", func(r *request) (any, error) { return object{"version": r.version}, nil }},
	{"GET /access/permissions", "path", "", (*request).permissions},
	{"GET /cluster/resources", "type", "", (*request).listResources},
	{"GET /cluster/replication", "", "", (*request).listReplications},
	{"GET /cluster/nextid", "vmid", "", (*request).nextID},
	{"GET /cluster/mapping/pci", "", "", listMappings("pci")},
	{"GET /cluster/mapping/usb", "", "", listMappings("usb")},
	{"GET /pools", "", "", (*request).listPools},
	{"GET /pools/{poolid}", "", "", func(*request) (any, error) { return object{"members": []any{}}, nil }},
	{"GET /nodes", "", "", (*request).listHosts},
	{"GET /nodes/{node}/network", "type", "", (*request).listBridges},
	{"GET /nodes/{node}/lxc", "", "", listNothing},
	{"GET /nodes/{node}/qemu", "full", "", (*request).listVMs},

	{"GET /nodes/{node}/tasks/{upid}/status", "", "", onTask(func(t task) any { return t })},
	{"GET /nodes/{node}/tasks/{upid}/log", "start limit", "", onTask(task.log)},
	{"DELETE /nodes/{node}/tasks/{upid}", "", "", onTask(func(task) any { return nil })}, // every task here soon ends by itself

	{"GET /nodes/{node}/query-url-metadata", "url verify-certificates", "", (*request).queryURL},
	{"GET /nodes/{node}/storage", "", "", (*request).listStorages},
	{"POST " + storagePath + "/download-url", "node storage content filename url checksum checksum-algorithm verify-certificates",
		"Datastore.AllocateTemplate", (*request).download},
	{"GET " + storagePath + "/content", "content", "Datastore.Audit Datastore.AllocateSpace", (*request).listVolumes},
	{"GET " + storagePath + "/content/{volume...}", "", "", (*request).readVolume},
	{"DELETE " + storagePath + "/content/{volume...}", "", "Datastore.Allocate", (*request).deleteVolume},

	{"POST /nodes/{node}/qemu", "*", "", (*request).createVM},
	{"DELETE " + vmPath, "purge destroy-unreferenced-disks", "VM.Allocate", (*request).destroyVM},
	{"GET " + vmPath + "/config", "", "VM.Audit", (*request).readConfig},
	{"PUT " + vmPath + "/config", "*", "", (*request).updateConfig},
	{"GET " + vmPath + "/pending", "", "VM.Audit", (*request).readPending},
	{"PUT " + vmPath + "/resize", "disk size", "VM.Config.Disk", (*request).resizeDisk},
	// The lab's guests read their cloud-init drive only when they start, and that writes it anyway.
	{"PUT " + vmPath + "/cloudinit", "", "VM.Config.Cloudinit", func(*request) (any, error) { return nil, nil }},
	{"GET " + vmPath + "/status/current", "", "VM.Audit", func(r *request) (any, error) { return r.vm.row(), nil }},
	{"POST " + vmPath + "/status/start", "timeout", "VM.PowerMgmt", power("qmstart", "hastart", (*vm).start)},
	{"POST " + vmPath + "/status/stop", "timeout overrule-shutdown", "VM.PowerMgmt", power("qmstop", "hastop", (*vm).stop)},
	{"POST " + vmPath + "/status/shutdown", "timeout forceStop", "VM.PowerMgmt", power("qmshutdown", "hastop", (*vm).shutdown)},
}

// Call is one request that the API has answered.
type Call struct {
	Method, Path string
	Status       int
	// Needed are the privileges without any one of which the call would have been refused.
	Needed []string
}

// Calls returns every request so far.
func (c *Cluster) Calls() (calls []Call) {
	defer c.lock()()
	for _, call := range c.calls {
		calls = append(calls, Call{call.Method, call.Path, call.Status, slices.Clone(call.Needed)})
	}
	return calls
}

// request is a call in progress. It holds the cluster's lock.
type request struct {
	*Cluster
	http   *http.Request
	call   *Call
	params map[string]string
	// node, vm and store are the host, the VM and the storage in the path.
	node  *host
	vm    *vm
	store string
}

// object is a JSON object in an answer.
type object = map[string]any

// apiError is an answer with a status of its own. Any other error is a 500.
type apiError struct {
	status     int
	message    string
	parameters map[string]string
}

func (e *apiError) Error() string { return e.message }

const notInSchema = "property is not defined in schema and the schema does not allow additional properties"

var errForbidden = &apiError{status: http.StatusForbidden, message: "Permission check failed"}

func badParameter(name, format string, args ...any) error {
	return &apiError{http.StatusBadRequest, "Parameter verification failed.", map[string]string{name: fmt.Sprintf(format, args...)}}
}

// Outage is a reason why the API serves no call. The VMs keep running.
type Outage int

// The kinds of Outage.
const (
	NoOutage Outage = iota
	APIDown
	TokenExpired
)

// SetOutage begins or ends an outage.
func (c *Cluster) SetOutage(outage Outage) {
	defer c.lock()()
	c.outage = outage
}

// Handler serves the API under /api2/json.
func (c *Cluster) Handler() http.Handler {
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.Handle(strings.Replace(route.pattern, " ", " /api2/json", 1), c.answer(route))
	}
	mux.Handle("/", c.answer(route{parameters: "*", serve: func(r *request) (any, error) {
		return nil, &apiError{status: http.StatusNotImplemented, message: fmt.Sprintf("Method '%s %s' not implemented in the lab", r.call.Method, r.call.Path)}
	}}))
	// Proxmox ignores a slash at the end of a path.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path, r.URL.RawPath = strings.TrimSuffix(r.URL.Path, "/"), strings.TrimSuffix(r.URL.RawPath, "/")
		mux.ServeHTTP(w, r)
	})
}

func (c *Cluster) answer(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, in *http.Request) {
		reply := object{}
		err := in.ParseForm()
		call := &Call{Method: in.Method, Path: strings.TrimPrefix(in.URL.Path, "/api2/json"), Status: http.StatusOK}
		defer c.lock()()
		if c.outage == APIDown {
			panic(http.ErrAbortHandler) // the server closes the connection
		}
		if err == nil {
			reply["data"], err = (&request{Cluster: c, http: in, call: call}).run(route)
		}
		if err != nil {
			refusal := &apiError{status: http.StatusInternalServerError}
			_ = errors.As(err, &refusal)
			call.Status, reply = refusal.status, object{"data": nil, "message": err.Error() + "\n", "errors": refusal.parameters}
		}
		c.calls = append(c.calls, call)
		c.logf("%d %s %s %s %s %v", call.Status, call.Method, call.Path, in.Form.Encode(), call.Needed, cmp.Or[any](err, ""))
		w.Header().Set("Content-Type", "application/json;charset=UTF-8")
		w.WriteHeader(call.Status)
		_ = json.NewEncoder(w).Encode(reply)
	}
}

func (r *request) run(route route) (_ any, err error) {
	if r.http.Header.Get("Authorization") != "PVEAPIToken="+r.token || r.outage == TokenExpired {
		return nil, &apiError{status: http.StatusUnauthorized, message: "authentication failure"}
	}
	r.store = r.http.PathValue("storage")
	if anyOf := strings.Fields(route.privileges); r.store != "" {
		err = r.requireOnStorage(r.store, anyOf...)
	} else {
		err = r.requireOnVM(anyOf...)
	}
	if err != nil {
		return nil, err
	}
	if name := r.http.PathValue("node"); name != "" {
		if r.node, err = r.host(name); err != nil {
			return nil, err
		}
		if r.node.down { // The host that was asked cannot pass the request on.
			return nil, &apiError{status: 595, message: "No route to host"}
		}
	}
	r.params = map[string]string{}
	for name, values := range r.http.Form {
		if route.parameters != "*" && !slices.Contains(strings.Fields(route.parameters), name) {
			return nil, badParameter(name, notInSchema)
		}
		r.params[name] = strings.Join(values, ",")
	}
	if text := r.http.PathValue("vmid"); text != "" {
		id, _ := strconv.Atoi(text)
		if r.vm = r.vms[id]; r.vm == nil || r.vm.host != r.node {
			return nil, fmt.Errorf("Configuration file 'nodes/%s/qemu-server/%s.conf' does not exist", r.node.name, text) //nolint:staticcheck // Proxmox's words
		}
	}
	return route.serve(r)
}

func (c *Cluster) logf(format string, args ...any) {
	if file, err := proc.OpenLog(filepath.Join(c.logs, "proxmox.log")); err == nil {
		_, _ = fmt.Fprintf(file, format+"\n", args...)
		_ = file.Close()
	}
}

// task is work that goes on after its call has been answered.
type task struct {
	UPID       string `json:"upid"`
	Node       string `json:"node"`
	Type       string `json:"type"`
	Status     string `json:"status"`
	ExitStatus string `json:"exitstatus,omitempty"`
}

// fork answers at once with a task's id. Only the task tells of a failure. work runs with the cluster's lock.
func (r *request) fork(kind, subject string, work func() error) (any, error) {
	user, _, _ := strings.Cut(r.token, "=")
	id := fmt.Sprintf("UPID:%s:%08X:00000001:%08X:%s:%s:%s:", r.node.name, len(r.tasks)+1, time.Now().Unix(), kind, subject, user)
	t := &task{UPID: id, Node: r.node.name, Type: kind, Status: "running"}
	r.tasks[id] = t
	go func() {
		defer r.lock()()
		outcome := "OK"
		if err := work(); err != nil {
			outcome = strings.ReplaceAll(err.Error(), "\n", "; ")
		}
		t.Status, t.ExitStatus = "stopped", outcome
		r.logf("task %s %s: %s", kind, subject, outcome)
	}()
	return id, nil
}

// onTask serves a call about the task in the path.
func onTask(answer func(task) any) func(*request) (any, error) {
	return func(r *request) (any, error) {
		if t := r.tasks[r.http.PathValue("upid")]; t != nil && t.Node == r.node.name {
			return answer(*t), nil
		}
		return nil, badParameter("upid", "no such task")
	}
}

func (t task) log() any {
	text := "TASK ERROR: " + t.ExitStatus
	if t.ExitStatus == "" || t.ExitStatus == "OK" {
		text = "TASK " + cmp.Or(t.ExitStatus, "RUNNING")
	}
	return []object{{"n": 1, "t": text}}
}
