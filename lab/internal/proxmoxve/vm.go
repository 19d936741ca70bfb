package proxmoxve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/pulumi/pulumi/sdk/v3/go/common/diag"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	"coldstart/lab/internal/provider"
	"coldstart/lab/internal/proxmox"
)

func (c *client) vms() provider.Resource {
	return provider.Resource{
		Computed: []string{"ipv4Addresses", "macAddresses"},
		Replaces: func(path string) bool { return path == "nodeName" || path == "vmId" }, // the bindings have no other such input
		Check:    withDefaults, Create: c.createVM, Update: c.updateVM, Read: c.readVM, Delete: c.deleteVM,
	}
}

// withDefaults adds the defaults that matter. A CD drive with no file is the host's
// own. A disk's speed never comes back from Proxmox, so it differs for ever.
func withDefaults(news provider.Properties) (provider.Properties, error) {
	inputs := resource.NewPropertyMapFromMap(map[string]any{"cdrom": map[string]any{"fileId": "", "interface": "ide3"}, "started": true, "onBoot": true})
	maps.Copy(inputs, news)
	for _, d := range disksOf(inputs) {
		if !d.HasValue("speed") {
			d["speed"] = resource.NewPropertyValue(map[string]any{"read": 0, "write": 0})
		}
	}
	return inputs, nil
}

// createVM tries again after any 5xx, and then takes "already exists" for its own success, whoever's VM that is.
func (c *client) createVM(ctx context.Context, call provider.Call) (string, provider.Properties, error) {
	var v vm
	if err := provider.Decode(call.News, &v); err != nil {
		return "", nil, err
	}
	id, parameters := strconv.Itoa(v.VMID), v.options()
	parameters["vmid"], parameters["pool"] = id, given(v.PoolID)
	if v.Initialization.DatastoreID != "" {
		parameters["ide2"] = "file=" + v.Initialization.DatastoreID + ":cloudinit"
	}
	for _, d := range v.Disks {
		parameters[d.Interface] = d.option()
	}
	create := func() error { return c.task(ctx, http.MethodPost, "/nodes/"+v.NodeName+"/qemu", parameters) }
	err := create()
	if says(err, "received an HTTP 5") {
		if err = create(); says(err, "already exists") {
			err = nil
		}
	}
	if err != nil {
		return "", nil, err
	}
	imported := slices.DeleteFunc(slices.Clone(v.Disks), func(d disk) bool { return d.ImportFrom == "" })
	state, err := c.finish(ctx, call.News, v, imported)
	return id, state, err
}

// finish grows disks, brings the VM to its power state and reads it. On a failure,
// the state is what was planned, and not what Proxmox has.
func (c *client) finish(ctx context.Context, planned provider.Properties, v vm, grow []disk) (provider.Properties, error) {
	for _, d := range grow {
		if err := c.task(ctx, http.MethodPut, v.path()+"/resize", form{"disk": d.Interface, "size": fmt.Sprint(d.Size, "G")}); err != nil {
			return planned, err
		}
	}
	if err := c.power(ctx, v, enabled(v.Started)); err != nil {
		return planned, err
	}
	if v.Agent.Enabled && !given(v.Agent.WaitForIP).Disabled {
		return planned, errors.New("timeout while waiting for the QEMU agent, which the cloud image lacks")
	}
	live, err := c.readVM(ctx, planned)
	if live == nil {
		return planned, cmp.Or(err, fmt.Errorf("VM %d is gone", v.VMID))
	}
	return live, nil
}

// power starts or stops the VM, and waits for that too, since under HA the task does not.
func (c *client) power(ctx context.Context, v vm, on bool) error {
	action, status := "stop", "stopped"
	if on {
		action, status = "start", "running"
	}
	_, running, err := c.inspect(ctx, v)
	if err != nil || running == on {
		return err
	}
	if err = c.task(ctx, http.MethodPost, v.path()+"/status/"+action, nil); err == nil {
		_, err = c.poll(ctx, v.path()+"/status/current", status)
	}
	return err
}

// inspect returns the VM's configuration, and whether it runs.
func (c *client) inspect(ctx context.Context, v vm) (config form, running bool, err error) {
	var values map[string]any
	var now proxmox.Resource
	err = cmp.Or(c.get(ctx, v.path()+"/config", &values), c.get(ctx, v.path()+"/status/current", &now))
	config = form{}
	for option, value := range values {
		config[option] = fmt.Sprint(value)
	}
	return config, now.Status == "running", err
}

var (
	// The plugin judges by itself what needs a reboot, and does not ask Proxmox what is pending.
	needsReboot = regexp.MustCompile(`^(agent|boot|cores|cpu|memory|ostype|scsihw|serial\d)$`)
	isCloudInit = regexp.MustCompile(`^(ciuser|ipconfig\d+|nameserver|searchdomain|sshkeys)$`)
	isDrive     = regexp.MustCompile(`^(ide|sata|scsi|virtio)\d+$`)
)

// updateVM compares the plan with state, and not with the VM. It addresses the host that is in the plan.
func (c *client) updateVM(ctx context.Context, call provider.Call) (provider.Properties, error) {
	var was, v vm
	if err := cmp.Or(provider.Decode(call.Olds, &was), provider.Decode(call.News, &v)); err != nil {
		return nil, err
	}
	live, running, err := c.inspect(ctx, v)
	if err != nil {
		return call.News, err
	}
	changes, before := form{"name": v.Name}, was.options()
	var reboot, cloudInit bool
	for option, value := range v.options() {
		if value != before[option] {
			changes[option] = value
			cloudInit = cloudInit || isCloudInit.MatchString(option)
			reboot = reboot || cloudInit || needsReboot.MatchString(option)
		}
	}
	reboot = changeDevices(before, v.options(), changes) || reboot
	grow, refusal := changeDisks(was, v, live, changes)
	if err = c.do(ctx, http.MethodPut, v.path()+"/config", changes, nil); err == nil && cloudInit {
		err = c.do(ctx, http.MethodPut, v.path()+"/cloudinit", nil, nil)
	}
	switch err = cmp.Or(err, refusal); {
	case err != nil || !reboot || !running:
	case enabled(v.RebootAfterUpdate):
		err = c.power(ctx, v, false)
	case len(grow) > 0:
		state, _ := c.readVM(ctx, call.News)
		return state, errors.New("cannot resize disks while the VM is running because this change requires the VM to be powered off, " +
			"but automatic power-offs/reboots are disabled by 'reboot_after_update = false'")
	default:
		err = call.Host.Log(ctx, diag.Warning, call.URN, "a reboot is required to apply configuration changes, but automatic reboots are disabled")
	}
	if err != nil {
		return call.News, err
	}
	return c.finish(ctx, call.News, v, grow)
}

// changeDisks adds to changes, and returns the disks to grow. Any change to any
// disk also detaches every disk that is not in the plan, whoever added it.
func changeDisks(was, v vm, live, changes form) (grow []disk, refusal error) {
	if slices.Equal(was.Disks, v.Disks) {
		return nil, nil
	}
	find := func(disks []disk, slot string) int {
		return slices.IndexFunc(disks, func(d disk) bool { return d.Interface == slot })
	}
	for option, value := range live {
		if isDrive.MatchString(option) && !proxmox.ParseDrive(value).IsCDROM() && find(v.Disks, option) < 0 {
			changes.remove(option)
		}
	}
	for _, d := range v.Disks {
		old := disk{DatastoreID: d.DatastoreID, Size: min(d.Size, proxmox.ParseDrive(live[d.Interface]).GiB())}
		if i := find(was.Disks, d.Interface); i >= 0 {
			old = was.Disks[i]
		}
		switch {
		case live[d.Interface] == "":
			changes[d.Interface] = d.option()
		case d.DatastoreID != old.DatastoreID:
			refusal = errors.New("cannot move disks between datastores while the VM is running")
		case d.Size < old.Size:
			refusal = fmt.Errorf("Cannot shrink %s in VM %d, it is not supported", d.Interface, v.VMID) //nolint:staticcheck // the plugin's words
		case d.Size > old.Size:
			grow = append(grow, d)
		}
	}
	return grow, refusal
}

// readVM follows the VM to whichever host has it now.
func (c *client) readVM(ctx context.Context, state provider.Properties) (provider.Properties, error) {
	var v vm
	var all []proxmox.Resource
	if err := cmp.Or(provider.Decode(state, &v), c.get(ctx, "/cluster/resources?type=vm", &all)); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(r proxmox.Resource) bool { return r.VMID == v.VMID })
	if i < 0 {
		return nil, nil
	}
	v.NodeName = all[i].Node
	config, running, err := c.inspect(ctx, v)
	if err != nil {
		return nil, err
	}
	// The plugin looks up each disk's format, which takes a privilege on its storage.
	for _, d := range v.Disks {
		if drive := proxmox.ParseDrive(config[d.Interface]); drive.File != "" {
			if err := c.get(ctx, "/nodes/"+v.NodeName+"/storage/"+drive.Storage()+"/content/"+drive.File, nil); err != nil {
				return nil, err
			}
		}
	}
	return observe(state, v, config, running), nil
}

// deleteVM fails for a VM that is not on the host that state names. It stops the VM
// first and never clears protection, so a protected VM ends up stopped and undeleted.
func (c *client) deleteVM(ctx context.Context, state provider.Properties) error {
	var v vm
	if err := provider.Decode(state, &v); err != nil {
		return err
	}
	if err := c.power(ctx, v, false); err != nil {
		return err
	}
	query := "?destroy-unreferenced-disks=" + flag(enabled(v.DeleteUnreferencedDisksOnDestroy)) + "&purge=" + flag(enabled(v.PurgeOnDestroy))
	return c.task(ctx, http.MethodDelete, v.path()+query, nil)
}
