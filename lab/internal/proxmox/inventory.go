package proxmox

import (
	"fmt"
	"net/http"
	"slices"
)

func either[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func listNothing(*request) (any, error) { return []string{}, nil }

// Resource is a row in a list of VMs.
type Resource struct {
	ID      string `json:"id,omitempty"`
	Type    string `json:"type,omitempty"`
	Node    string `json:"node,omitempty"`
	Status  string `json:"status"`
	VMID    int    `json:"vmid,omitempty"`
	Name    string `json:"name,omitempty"`
	Tags    string `json:"tags,omitempty"`
	HAState string `json:"hastate,omitempty"`
}

func (v *vm) row() Resource {
	return Resource{VMID: v.id, Name: v.config["name"], Status: v.status(), Tags: v.config["tags"]}
}

func (r *request) listHosts() (any, error) {
	rows := []object{}
	for _, h := range r.hosts {
		if !h.lost {
			rows = append(rows, object{"id": "node/" + h.name, "type": "node", "node": h.name, "status": either(h.down, "offline", "online")})
		}
	}
	return rows, nil
}

// visibleVMs returns the VMs that the token may see.
func (r *request) visibleVMs() []*vm { return either(r.may("VM.Audit"), r.sortedVMs(), nil) }

func (r *request) listVMs() (any, error) {
	rows := []Resource{}
	for _, v := range r.visibleVMs() {
		if v.host == r.node {
			rows = append(rows, v.row())
		}
	}
	return rows, nil
}

// listResources also lists the VMs of a host that is down. Their names and states
// come from that host's reports, and so are missing.
func (r *request) listResources() (any, error) {
	if r.params["type"] != "vm" {
		return nil, &apiError{status: http.StatusNotImplemented, message: "the lab lists only resources of type vm"}
	}
	rows := []Resource{}
	for _, v := range r.visibleVMs() {
		row := v.row()
		if v.host.down {
			row = Resource{VMID: v.id, Status: "unknown", Tags: row.Tags}
		}
		row.ID, row.Type, row.Node = fmt.Sprint("qemu/", v.id), "qemu", v.host.name
		if v.haDelay != nil {
			row.HAState = either(v.running(), "started", "stopped")
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (r *request) listReplications() (any, error) {
	jobs := []object{}
	for _, v := range r.visibleVMs() {
		if r.ties[v.id].ReplicationJob {
			jobs = append(jobs, object{"id": fmt.Sprint(v.id, "-0"), "guest": v.id})
		}
	}
	return jobs, nil
}

// nextID says whether a given id is free. It needs no privilege.
func (r *request) nextID() (any, error) {
	id, err := parseID(r.params["vmid"])
	if err == nil && r.vms[id] != nil {
		err = badParameter("vmid", "VM %d already exists", id)
	}
	return r.params["vmid"], err
}

func (r *request) listBridges() (any, error) {
	if !r.may("SDN.Audit", "SDN.Use") {
		return listNothing(r)
	}
	var rows []object
	for _, name := range r.bridges {
		rows = append(rows, object{"iface": name, "type": "bridge"})
	}
	rows[0]["address"] = fmt.Sprint("198.19.255.", 1+slices.Index(r.hosts, r.node)) // nothing answers there
	return rows, nil
}
