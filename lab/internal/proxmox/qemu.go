package proxmox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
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
	v.pooled = pool != ""
	return r.fork("qmcreate", r.params["vmid"], func() error {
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
	case v.haDelay != nil && !purge:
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
	all := maps.Clone(r.vm.config)
	maps.Copy(all, r.vm.pending)
	var rows []object
	for _, option := range slices.Sorted(maps.Keys(all)) {
		entry := object{"key": option}
		if value, set := r.vm.config[option]; set {
			entry["value"] = typed(option, value)
		}
		if value, waits := r.vm.pending[option]; value != "" {
			entry["pending"] = typed(option, value)
		} else if waits {
			entry["delete"] = 1
		}
		rows = append(rows, entry)
	}
	return rows, nil
}

// updateConfig changes a VM's options.
func (r *request) updateConfig() (any, error) {
	v, remove := r.vm, SplitList(r.params["delete"])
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
	next := v.next()
	for slot, d := range drives(next) {
		if r.params[slot] != "" || slices.Contains(remove, slot) {
			err = cmp.Or(err, r.requireDrive(d))
		}
	}
	for _, d := range drives(r.params) {
		err = cmp.Or(err, r.requireDrive(d))
	}
	for _, device := range BootOrder(r.params["boot"]) {
		if next[device]+r.params[device] == "" || slices.Contains(remove, device) {
			err = cmp.Or(err, fmt.Errorf("invalid bootorder: device '%s' does not exist", device))
		}
	}
	if err != nil {
		return nil, err
	}
	return nil, v.configure(r.params, remove)
}

// resizeDisk grows a disk, also while the VM runs.
func (r *request) resizeDisk() (any, error) {
	v, slot, size := r.vm, r.params["disk"], r.params["size"]
	if !drivePattern.MatchString(slot) {
		return nil, badParameter("disk", "value '%s' is not the name of a drive", slot)
	}
	if !sizePattern.MatchString(size) {
		return nil, badParameter("size", "value does not match the regex pattern")
	}
	return r.fork("resize", strconv.Itoa(v.id), func() error {
		d := ParseDrive(v.config[slot])
		if d.File == "" {
			return fmt.Errorf("disk '%s' does not exist", slot)
		}
		forbidden := r.require("/storage/"+d.Storage(), "Datastore.AllocateSpace")
		switch has, wanted := v.host.volumes[d.File], parseSize(size); {
		case forbidden != nil:
			return forbidden
		case d.IsCDROM():
			return errors.New("you can't resize a cdrom")
		case wanted < has:
			return errors.New("shrinking disks is not supported")
		case wanted > has:
			if err := r.write(v.host, d.File, wanted); err != nil {
				return err
			}
			d.Options["size"] = formatSize(wanted)
			v.config[slot] = d.String()
		}
		return v.attachDisks()
	})
}

// power serves a change of power. For a VM under HA, the task only asks the HA manager, and ends.
func power(kind, haKind string, action func(*vm) error) func(*request) (any, error) {
	return func(r *request) (any, error) {
		v := r.vm
		if v.haDelay == nil {
			return r.fork(kind, strconv.Itoa(v.id), func() error { return action(v) })
		}
		v.haRequests++
		this := v.haRequests
		time.AfterFunc(*v.haDelay, func() {
			defer r.lock()()
			if r.vms[v.id] == v && v.haRequests == this {
				_ = action(v) // whoever asked sees only the VM's state
			}
		})
		return r.fork(haKind, strconv.Itoa(v.id), func() error { return nil })
	}
}
