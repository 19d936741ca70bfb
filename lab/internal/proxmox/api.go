package proxmox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"coldstart/lab/internal/proc"
)

// route is one method of the API.
type route struct {
	pattern string
	// parameters are the names that it takes. With * among them, serve checks the rest.
	parameters string
	// privilege is needed on the VM in the path.
	privilege string
	serve     func(*request) (any, error)
}

const (
	vmPath      = "/nodes/{node}/qemu/{vmid}"
	storagePath = "/nodes/{node}/storage/{storage}"
)

var routes = []route{
	{"GET /version", "", "", (*request).readVersion},
	{"GET /access/permissions", "path", "", (*request).permissions},
	{"GET /cluster/resources", "type", "", (*request).listResources},
	{"GET /cluster/replication", "", "", (*request).listReplications},
	{"GET /cluster/nextid", "vmid", "", (*request).nextID},
	{"GET /cluster/mapping/pci", "", "", listMappings("pci")},
	{"GET /cluster/mapping/usb", "", "", listMappings("usb")},
	{"GET /pools", "", "", (*request).listPools},
	{"GET /pools/{poolid}", "", "", func(*request) (any, error) { return map[string][]any{"members": {}}, nil }},
	{"GET /nodes", "", "", (*request).listHosts},
	{"GET /nodes/{node}/dns", "", "", (*request).readDNS},
	{"GET /nodes/{node}/network", "type", "", (*request).listBridges},
	{"GET /nodes/{node}/lxc", "", "", listNothing},
	{"GET /nodes/{node}/qemu", "full", "", (*request).listVMs},

	{"GET /nodes/{node}/tasks/{upid}/status", "", "", (*request).taskStatus},
	{"GET /nodes/{node}/tasks/{upid}/log", "start limit", "", (*request).taskLog},
	{"DELETE /nodes/{node}/tasks/{upid}", "", "", (*request).stopTask},

	{"GET /nodes/{node}/query-url-metadata", "url verify-certificates", "", (*request).queryURL},
	{"GET /nodes/{node}/storage", "", "", (*request).listStorages},
	{"POST " + storagePath + "/download-url", "node storage content filename url checksum checksum-algorithm verify-certificates", "", (*request).download},
	{"GET " + storagePath + "/content", "content", "", (*request).listVolumes},
	{"GET " + storagePath + "/content/{volume...}", "", "", (*request).readVolume},
	{"DELETE " + storagePath + "/content/{volume...}", "", "", (*request).deleteVolume},

	{"POST /nodes/{node}/qemu", "*", "", (*request).createVM},
	{"DELETE " + vmPath, "purge destroy-unreferenced-disks", "VM.Allocate", (*request).destroyVM},
	{"GET " + vmPath + "/config", "current", "VM.Audit", (*request).readConfig},
	{"PUT " + vmPath + "/config", "*", "", (*request).updateConfig},
	{"POST " + vmPath + "/config", "*", "", (*request).updateConfig},
	{"GET " + vmPath + "/pending", "", "VM.Audit", (*request).readPending},
	{"PUT " + vmPath + "/resize", "disk size", "VM.Config.Disk", (*request).resizeDisk},
	// The lab's guests read their cloud-init drive only when they start, and that writes it anyway.
	{"PUT " + vmPath + "/cloudinit", "", "VM.Config.Cloudinit", func(r *request) (any, error) { return nil, r.vm.checkLock() }},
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
	// node and vm are those in the path.
	node *host
	vm   *vm
}

// apiError is an answer with a status of its own. Any other error is a 500.
type apiError struct {
	status     int
	message    string
	parameters map[string]string
}

func (e *apiError) Error() string { return e.message }

const (
	notInSchema = "property is not defined in schema and the schema does not allow additional properties"
	// StatusUnreachable is the answer of the host that was asked, when it cannot pass a request on.
	StatusUnreachable = 595
)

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
		var reply struct {
			Data    any               `json:"data"`
			Message string            `json:"message,omitempty"`
			Errors  map[string]string `json:"errors,omitempty"`
		}
		err := in.ParseForm()
		call := &Call{Method: in.Method, Path: strings.TrimPrefix(in.URL.Path, "/api2/json"), Status: http.StatusOK}
		defer c.lock()()
		if c.outage == APIDown {
			panic(http.ErrAbortHandler) // the server closes the connection
		}
		if err == nil {
			reply.Data, err = (&request{Cluster: c, http: in, call: call}).run(route)
		}
		if err != nil {
			refusal := &apiError{status: http.StatusInternalServerError}
			_ = errors.As(err, &refusal)
			call.Status, reply.Data, reply.Message, reply.Errors = refusal.status, nil, err.Error()+"\n", refusal.parameters
		}
		c.calls = append(c.calls, call)
		c.logf("%d %s %s %s %s %s", call.Status, call.Method, call.Path, in.Form.Encode(), call.Needed, strings.TrimSpace(reply.Message))
		w.Header().Set("Content-Type", "application/json;charset=UTF-8")
		w.WriteHeader(call.Status)
		_ = json.NewEncoder(w).Encode(reply)
	}
}

func (r *request) run(route route) (_ any, err error) {
	if r.http.Header.Get("Authorization") != "PVEAPIToken="+r.token || r.outage == TokenExpired {
		return nil, &apiError{status: http.StatusUnauthorized, message: "authentication failure"}
	}
	if route.privilege != "" {
		if err := r.requireOnVM(route.privilege); err != nil {
			return nil, err
		}
	}
	if name := r.http.PathValue("node"); name != "" {
		if r.node, err = r.host(name); err != nil {
			return nil, err
		}
		if r.node.down {
			return nil, &apiError{status: StatusUnreachable, message: "No route to host"}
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

// take removes a parameter and returns it.
func (r *request) take(name string) string {
	defer delete(r.params, name)
	return r.params[name]
}

func (c *Cluster) logf(format string, args ...any) {
	if file, err := proc.OpenLog(filepath.Join(c.logs, "proxmox.log")); err == nil {
		_, _ = fmt.Fprintf(file, format+"\n", args...)
		_ = file.Close()
	}
}
