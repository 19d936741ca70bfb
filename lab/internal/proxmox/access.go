package proxmox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	rolePattern = regexp.MustCompile(`pveum role add (\S+) --privs "([^"]*)"`)
	aclPattern  = regexp.MustCompile(`pveum acl modify (\S+) --roles (\S+)`)
)

// ParseRole returns the privileges of the roles that a page tells its reader to make: those named, or else all.
func ParseRole(page []byte, names ...string) (privileges []string, err error) {
	for _, match := range rolePattern.FindAllSubmatch(page, -1) {
		if names == nil || slices.Contains(names, string(match[1])) {
			privileges = append(privileges, strings.Fields(strings.NewReplacer(`\`, " ", ",", " ").Replace(string(match[2])))...)
		}
	}
	if privileges == nil {
		return nil, errors.New(`it has no command pveum role add NAME --privs "..."`)
	}
	return privileges, nil
}

// Confine makes a pool, and limits the token's privileges to the paths on which a page grants them.
// There, $name stands for the pool and for the image's storage.
func (c *Cluster) Confine(page []byte, pool, storage string) {
	defer c.lock()()
	c.pool, c.acl = pool, map[string][]string{}
	for _, match := range aclPattern.FindAllSubmatch(page, -1) {
		path := strings.NewReplacer("/pool/$name", "/pool/"+pool, "$name", storage).Replace(string(match[1]))
		c.acl[path], _ = ParseRole(page, strings.Split(string(match[2]), ",")...) // an unknown role grants nothing
	}
}

// on returns those of the privileges that reach a path. Its own entry replaces that of /, and a VM also has its pool's.
func (r *request) on(path string, privileges []string) []string {
	granted, own := r.acl[path]
	if !own {
		granted = r.acl["/"]
	}
	text, isVM := strings.CutPrefix(path, "/vms/")
	if id, _ := strconv.Atoi(text); isVM && (r.vms[id] != nil && r.vms[id].pooled || r.vms[id] == nil && r.params["pool"] != "") {
		granted = slices.Concat(granted, r.acl["/pool/"+r.pool])
	}
	return slices.DeleteFunc(privileges, func(p string) bool { return len(r.acl) > 0 && !slices.Contains(granted, p) })
}

func (r *request) listPools() (any, error) {
	if r.pool == "" || r.require("/pool/"+r.pool, "Pool.Audit") != nil {
		return listNothing(r)
	}
	return []object{{"poolid": r.pool}}, nil
}

// Grant gives the token privileges.
func (c *Cluster) Grant(privileges ...string) {
	defer c.lock()()
	c.held = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.held, privileges))))
}

// Revoke takes privileges from the token.
func (c *Cluster) Revoke(privileges ...string) {
	defer c.lock()()
	c.held = slices.DeleteFunc(c.held, func(p string) bool { return slices.Contains(privileges, p) })
}

// Withhold keeps these privileges, and no others, from the token until the next Withhold.
func (c *Cluster) Withhold(privileges ...string) {
	defer c.lock()()
	c.withheld = privileges
}

// Privileges returns those that the token holds.
func (c *Cluster) Privileges() []string {
	defer c.lock()()
	return c.holding(c.held...)
}

// holding returns those of the privileges that the token holds.
func (c *Cluster) holding(privileges ...string) []string {
	return slices.DeleteFunc(slices.Clone(privileges), func(p string) bool { return !slices.Contains(c.held, p) || slices.Contains(c.withheld, p) })
}

// may is for the lists that leave out what the token may not see.
func (c *Cluster) may(anyOf ...string) bool { return len(c.holding(anyOf...)) > 0 }

// require checks that the token holds one of the privileges, if any are named, and records it if it holds only one.
func (r *request) require(path string, anyOf ...string) error {
	held := r.on(path, r.holding(anyOf...))
	if len(held) == 0 && len(anyOf) > 0 {
		return &apiError{status: http.StatusForbidden, message: fmt.Sprintf("Permission check failed (%s, %s)", path, strings.Join(anyOf, "|"))}
	}
	if len(held) == 1 && !slices.Contains(r.call.Needed, held[0]) {
		r.call.Needed = append(r.call.Needed, held[0])
	}
	return nil
}

func (r *request) requireOnVM(anyOf ...string) error {
	return r.require("/vms/"+cmp.Or(r.http.PathValue("vmid"), r.params["vmid"]), anyOf...)
}

// requireOnStorage also requires that the storage exists.
func (r *request) requireOnStorage(name string, anyOf ...string) error {
	return cmp.Or(r.require("/storage/"+name, anyOf...), either(r.storages[name] == nil, fmt.Errorf(noStorage, name), nil))
}

// requireNetwork guards the calls that make a host fetch a URL. Their refusal names no privilege.
func (r *request) requireNetwork() error {
	if cmp.Or(r.require("/", "Sys.Audit", "Sys.AccessNetwork"), r.require("/", "Sys.Modify", "Sys.AccessNetwork")) != nil {
		return errForbidden
	}
	return nil
}

// requireVolume guards the use of a volume that exists. owner is the VM that wants it, if any.
func (r *request) requireVolume(id, owner string) error {
	storage, name, managed := strings.Cut(id, ":")
	path := "/storage/" + storage
	switch {
	case !managed:
		return errors.New("only root can pass arbitrary filesystem paths")
	case strings.HasPrefix(name, ContentImport+"/"), strings.HasPrefix(name, "iso/"):
		return r.require(path, "Datastore.Allocate", "Datastore.AllocateSpace", "Datastore.Audit")
	case owner != "" && strings.Contains(name, "vm-"+owner+"-"):
		return nil
	}
	vmid, _, _ := strings.Cut(strings.TrimPrefix(name, "vm-"), "-")
	return cmp.Or(r.require(path, "Datastore.Allocate", "Datastore.Audit"), r.require("/vms/"+vmid, "Datastore.Allocate", "VM.Config.Disk"))
}

// requireStorage guards what a drive refers to, whether its VM is new or not.
func (r *request) requireStorage(d Drive, vmid string) error {
	var err error
	switch {
	case d.File == "none", d.IsCloudInit():
	case d.File == physicalDrive && d.IsCDROM():
		err = r.require("/", "Sys.Console")
	case newDiskPattern.MatchString(d.File):
		err = r.requireOnStorage(d.Storage(), "Datastore.AllocateSpace")
		if err == nil && !slices.Contains(r.storages[d.Storage()].content, ContentImages) {
			err = badParameter("storage", "storage '%s' does not support vm images", d.Storage())
		}
	default:
		err = r.requireVolume(d.File, vmid)
	}
	if source := d.Options["import-from"]; err == nil && source != "" {
		return r.requireVolume(source, vmid)
	}
	return err
}

// requireDrive guards a change to a drive of a VM that exists. Creating a VM does not ask for these.
func (r *request) requireDrive(d Drive) error {
	switch {
	case d.IsCloudInit():
		return cmp.Or(r.requireOnVM("VM.Config.Cloudinit"), r.requireOnVM("VM.Config.CDROM"))
	case d.IsCDROM():
		return r.requireOnVM("VM.Config.CDROM")
	}
	return r.requireOnVM("VM.Config.Disk")
}

// requireOption guards setting or deleting an option that is not a drive.
func (r *request) requireOption(name, value string) error {
	anyOf := privilegesFor(name)
	switch {
	case deviceOptions.MatchString(name):
		return r.requireDevice(name, value)
	case anyOf == nil, strings.HasPrefix(name, "serial") && value != "" && value != "socket":
		return fmt.Errorf("only root can set '%s' config", name)
	case name == "startup":
		return cmp.Or(r.requireOnVM(anyOf...), r.require("/", "Sys.Modify"))
	case strings.HasPrefix(name, "net") && value != "":
		device := ParseProperties(value, "model")
		path := strings.TrimSuffix("/sdn/zones/localnetwork/"+device["bridge"]+"/"+device["tag"], "/")
		return cmp.Or(r.requireOnVM(anyOf...), r.require(path, "SDN.Use"))
	}
	return r.requireOnVM(anyOf...)
}

// requireOptions checks the values of options, then their storages, then the rest.
func (r *request) requireOptions(set map[string]string, vmid string) error {
	var values, storages, rest error
	for _, name := range slices.Sorted(maps.Keys(set)) {
		if values = cmp.Or(values, checkOption(name, set[name])); drivePattern.MatchString(name) {
			storages = cmp.Or(storages, r.requireStorage(ParseDrive(set[name]), vmid))
		} else {
			rest = cmp.Or(rest, r.requireOption(name, set[name]))
		}
	}
	return cmp.Or(values, storages, rest)
}

func (r *request) permissions() (any, error) {
	propagates := map[string]int{}
	for _, privilege := range r.on(r.params["path"], r.holding(r.held...)) {
		propagates[privilege] = 1
	}
	return object{cmp.Or(r.params["path"], "/"): propagates}, nil
}
