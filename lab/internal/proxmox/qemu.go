package proxmox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

func parseID(text string) (int, error) {
	id, err := strconv.Atoi(text)
	if err != nil || id < 100 || id > 999999999 {
		return 0, badParameter("vmid", "invalid format - value does not look like a valid VM ID")
	}
	return id, nil
}

func (r *request) createVM() (any, error) {
	id, err := parseID(r.params["vmid"])
	if err != nil {
		return nil, err
	}
	pool := r.params["pool"]
	if pool != "" && pool != r.pool {
		return nil, fmt.Errorf("pool '%s' does not exist", pool)
	}
	// The right to set tags is checked before the VM is in its pool.
	if r.requireOnVM("VM.Allocate") != nil || r.params["tags"] != "" && len(r.on("/vms", []string{"VM.Config.Options"})) == 0 {
		return nil, errForbidden
	}
	set := maps.Clone(r.params)
	delete(set, "vmid")
	delete(set, "pool")
	if err := r.requireOptions(set, r.params["vmid"]); err != nil {
		return nil, err
	}
	v, err := r.reserve(r.node, id)
	if err != nil {
		return nil, err
	}
	if set["boot"] == "" {
		set["boot"] = "order=scsi0;net0"
	}
	v.config["lock"], v.pooled = "create", pool != ""
	return r.fork("qmcreate", r.params["vmid"], func() error {
		delete(v.config, "lock")
		err := v.configure(set, nil)
		if err == nil {
			err = v.install(ParseDrive(set["scsi0"]).Options["import-from"] != "")
		}
		if err != nil {
			return errors.Join(fmt.Errorf("unable to create VM %d - %w", id, err), v.destroy())
		}
		return nil
	})
}

func (r *request) destroyVM() (any, error) {
	v, ties, purge := r.vm, r.ties[r.vm.id], r.params["purge"] == "1"
	switch {
	case v.config["protection"] == "1":
		return nil, fmt.Errorf("can't remove VM %d - protection mode enabled", v.id)
	case v.ha != nil && !purge:
		return nil, fmt.Errorf("unable to remove VM %d - used in HA resources and purge parameter not set", v.id)
	case ties.ReplicationJob && !purge:
		return nil, fmt.Errorf("There is a replication job '%d-0' for guest '%[1]d' - Please remove that first", v.id) //nolint:staticcheck // Proxmox's words
	case v.running():
		return nil, fmt.Errorf("VM %d is running - destroy failed", v.id)
	}
	r.ties[v.id] = Ties{BackupJob: ties.BackupJob && !purge, UnreferencedDisk: ties.UnreferencedDisk && r.params["destroy-unreferenced-disks"] != "1"}
	return r.fork("qmdestroy", strconv.Itoa(v.id), v.destroy)
}

// typed returns an option's value as the API sends it.
func typed(option, value string) any {
	if number, err := strconv.Atoi(value); err == nil && integerOptions.MatchString(option) {
		return number
	}
	return value
}

// readConfig shows pending changes as if they were made.
func (r *request) readConfig() (any, error) {
	answer := object{}
	for option, value := range r.vm.next() {
		answer[option] = typed(option, value)
	}
	return answer, nil
}

func (r *request) readPending() (any, error) {
	type row struct {
		Key     string `json:"key"`
		Value   any    `json:"value,omitempty"`
		Pending any    `json:"pending,omitempty"`
		Delete  int    `json:"delete,omitempty"`
	}
	all := maps.Clone(r.vm.config)
	maps.Copy(all, r.vm.pending)
	var rows []row
	for _, option := range slices.Sorted(maps.Keys(all)) {
		entry := row{Key: option}
		if value, set := r.vm.config[option]; set {
			entry.Value = typed(option, value)
		}
		if value, waits := r.vm.pending[option]; value != "" {
			entry.Pending = typed(option, value)
		} else if waits {
			entry.Delete = 1
		}
		rows = append(rows, entry)
	}
	return rows, nil
}

// updateConfig changes a VM's options.
func (r *request) updateConfig() (any, error) {
	v, remove := r.vm, splitList(r.params["delete"])
	delete(r.params, "delete")
	if len(remove)+len(r.params) == 0 {
		return nil, errors.New("no options specified")
	}
	err := r.requireOptions(r.params, strconv.Itoa(v.id))
	for _, option := range remove {
		if _, set := r.params[option]; set || !isOption(option) {
			return nil, badParameter("delete", "'%s' is unknown, or is set at the same time", option)
		}
		if !drivePattern.MatchString(option) {
			err = cmp.Or(err, r.requireOption(option, ""))
		}
	}
	if err = cmp.Or(err, v.checkLock()); err != nil {
		return nil, err
	}
	next := v.next()
	for slot, d := range drives(next) {
		if r.params[slot] != "" || slices.Contains(remove, slot) {
			err = cmp.Or(err, r.requireDrive(d))
		}
	}
	for _, d := range drives(r.params) {
		err = cmp.Or(err, r.requireDrive(d))
	}
	for _, device := range bootOrder(r.params["boot"]) {
		if next[device]+r.params[device] == "" || slices.Contains(remove, device) {
			err = cmp.Or(err, fmt.Errorf("invalid bootorder: device '%s' does not exist", device))
		}
	}
	if err != nil {
		return nil, err
	}
	return nil, v.configure(r.params, remove)
}

func (r *request) resizeDisk() (any, error) {
	v, slot, size := r.vm, r.params["disk"], r.params["size"]
	if !drivePattern.MatchString(slot) {
		return nil, badParameter("disk", "value '%s' is not the name of a drive", slot)
	}
	if !sizePattern.MatchString(size) {
		return nil, badParameter("size", "value does not match the regex pattern")
	}
	return r.fork("resize", strconv.Itoa(v.id), func() error {
		if v.config[slot] == "" {
			return fmt.Errorf("disk '%s' does not exist", slot)
		}
		if err := cmp.Or(v.checkLock(), r.require("/storage/"+ParseDrive(v.config[slot]).Storage(), "Datastore.AllocateSpace")); err != nil {
			return err
		}
		return v.resize(slot, size)
	})
}

// power serves a change of power. For a VM under HA, the task only asks the HA manager, and ends.
func power(kind, haKind string, action func(*vm) error) func(*request) (any, error) {
	return func(r *request) (any, error) {
		if r.vm.ha != nil {
			return r.fork(haKind, strconv.Itoa(r.vm.id), func() error { r.vm.queue(action); return nil })
		}
		return r.fork(kind, strconv.Itoa(r.vm.id), func() error { return action(r.vm) })
	}
}
