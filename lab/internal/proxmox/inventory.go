package proxmox

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

func listNothing(*request) (any, error) { return []string{}, nil }

func (r *request) readVersion() (any, error) {
	release := r.version[:max(0, strings.LastIndex(r.version, "."))]
	return map[string]string{"version": r.version, "release": release, "repoid": "00000000"}, nil
}

// before reports whether Proxmox is older than a release.
func (c *Cluster) before(major, minor int) bool {
	var gotMajor, gotMinor int
	_, _ = fmt.Sscanf(c.version, "%d.%d", &gotMajor, &gotMinor)
	return gotMajor < major || gotMajor == major && gotMinor < minor
}

// Resource is a row in a list of hosts or VMs.
type Resource struct {
	ID      string `json:"id,omitempty"`
	Type    string `json:"type,omitempty"`
	Node    string `json:"node,omitempty"`
	Status  string `json:"status"`
	VMID    int    `json:"vmid,omitempty"`
	Name    string `json:"name,omitempty"`
	Tags    string `json:"tags,omitempty"`
	Lock    string `json:"lock,omitempty"`
	HAState string `json:"hastate,omitempty"`
	CPUs    int    `json:"cpus,omitempty"`
	MaxMem  int64  `json:"maxmem,omitempty"`
}

func (v *vm) row() Resource {
	return Resource{
		VMID: v.id, Name: v.config["name"], Status: v.status(), Tags: v.config["tags"], Lock: v.config["lock"],
		CPUs: v.number("cores", 1) * v.number("sockets", 1), MaxMem: int64(v.number("memory", 512)) << 20,
	}
}

func (r *request) hostRows() []Resource {
	rows := []Resource{}
	for _, h := range r.hosts {
		row := Resource{ID: "node/" + h.name, Type: "node", Node: h.name, Status: "online"}
		if h.down {
			row.Status = "offline"
		}
		if !h.lost {
			rows = append(rows, row)
		}
	}
	return rows
}

func (r *request) listHosts() (any, error) { return r.hostRows(), nil }

func (r *request) listVMs() (any, error) {
	rows := []Resource{}
	for _, v := range r.sortedVMs() {
		if v.host == r.node && r.may("VM.Audit") {
			rows = append(rows, v.row())
		}
	}
	return rows, nil
}

// listResources also lists the VMs of a host that is down. Their names and states
// come from that host's reports, and so are missing.
func (r *request) listResources() (any, error) {
	rows, kind := []Resource{}, r.params["type"]
	for _, v := range r.sortedVMs() {
		row := v.row()
		if v.host.down {
			row = Resource{VMID: v.id, Status: "unknown", Tags: row.Tags}
		}
		row.ID, row.Type, row.Node, row.CPUs = fmt.Sprint("qemu/", v.id), "qemu", v.host.name, 0
		if v.ha != nil {
			row.HAState = map[bool]string{true: "started", false: "stopped"}[v.running()]
		}
		if (kind == "" || kind == "vm") && r.may("VM.Audit") {
			rows = append(rows, row)
		}
	}
	if kind == "" || kind == "node" {
		rows = append(rows, r.hostRows()...)
	}
	return rows, nil
}

// nextID returns a free id, or says whether a given one is free. It needs no privilege.
func (r *request) nextID() (any, error) {
	if text := r.params["vmid"]; text != "" {
		id, err := parseID(text)
		if err == nil && r.vms[id] != nil {
			err = badParameter("vmid", "VM %d already exists", id)
		}
		return text, err
	}
	id := 100
	for r.vms[id] != nil {
		id++
	}
	return strconv.Itoa(id), nil
}

func (r *request) readDNS() (any, error) {
	return map[string]string{"search": r.node.searchDomain}, r.require("/nodes/"+r.node.name, "Sys.Audit")
}

func (r *request) listBridges() (any, error) {
	type row struct {
		Iface   string     `json:"iface"`
		Type    string     `json:"type"`
		Address netip.Addr `json:"address,omitzero"`
	}
	rows := []row{}
	if !r.may("SDN.Audit", "SDN.Use") {
		return rows, nil
	}
	for _, name := range r.bridges {
		rows = append(rows, row{Iface: name, Type: "bridge"})
	}
	rows[0].Address = r.hostAddress(r.node.name)
	return rows, nil
}
