//go:build linux

package proxmox

import (
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
)

// This file describes the hosts: each is a fresh installation with Import switched
// on. It is only a description, and creating a VM is not checked against it.

// privileges are those of a role made for provisioning.
var privileges = []string{
	"Datastore.Allocate", "Datastore.AllocateSpace", "Datastore.AllocateTemplate", "Datastore.Audit", "SDN.Use", "Sys.Audit", "Sys.Modify",
	"VM.Allocate", "VM.Audit", "VM.PowerMgmt", "VM.Config.CDROM", "VM.Config.CPU", "VM.Config.Cloudinit", "VM.Config.Disk",
	"VM.Config.HWType", "VM.Config.Memory", "VM.Config.Network", "VM.Config.Options",
}

// Withhold makes the API say that the token lacks these privileges, and no others.
func (c *Cluster) Withhold(privileges ...string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.withheld = privileges
}

func (c *Cluster) permissions(r *http.Request) (any, error) {
	path := r.FormValue("path")
	if path == "" {
		return nil, errors.New("the lab answers only for one path")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	propagates := map[string]int{}
	for _, privilege := range privileges {
		if !slices.Contains(c.withheld, privilege) {
			propagates[privilege] = 1
		}
	}
	return map[string]map[string]int{path: propagates}, nil
}

func (c *Cluster) listHosts(*http.Request) (any, error) {
	type row struct {
		Node   string `json:"node"`
		Status string `json:"status"`
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	rows := []row{}
	for _, host := range c.hosts {
		rows = append(rows, row{host, "online"})
	}
	return rows, nil
}

func listStorages(*http.Request) (any, error) {
	return []struct {
		Storage string `json:"storage"`
		Type    string `json:"type"`
		Content string `json:"content"`
		Active  int    `json:"active"`
	}{{"local", "dir", "backup,import,iso,vztmpl", 1}, {"local-lvm", "lvmthin", "images,rootdir", 1}}, nil
}

// HostAddress is the address that a host says it has. Nothing answers there.
func (c *Cluster) HostAddress(host string) netip.Addr {
	c.mu.Lock()
	defer c.mu.Unlock()
	return netip.AddrFrom4([4]byte{198, 19, 255, byte(1 + slices.Index(c.hosts, host))})
}

func (c *Cluster) listBridges(r *http.Request) (any, error) {
	return []struct {
		Iface   string     `json:"iface"`
		Type    string     `json:"type"`
		Address netip.Addr `json:"address"`
	}{{"vmbr0", "bridge", c.HostAddress(r.PathValue("host"))}}, nil
}

// nextID says whether an id is free. A taken one is a bad parameter, which has a status of its own.
func (c *Cluster) nextID(w http.ResponseWriter, r *http.Request) {
	c.authorized(func(r *http.Request) (any, error) {
		id, err := strconv.Atoi(r.FormValue("vmid"))
		c.mu.Lock()
		defer c.mu.Unlock()
		if err != nil || c.guests[id] != nil {
			w.WriteHeader(http.StatusBadRequest)
			return nil, nil
		}
		return strconv.Itoa(id), nil
	})(w, r)
}
