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
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/diag"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	"coldstart/lab/internal/provider"
	"coldstart/lab/internal/proxmox"
)

type vmKind struct{ *client }

func (vmKind) Computed() []string { return []string{"ipv4Addresses", "macAddresses"} }

// WithDefaults adds the defaults that matter. A CD drive with no file is the host's
// own. A disk's speed never comes back from Proxmox, so it differs for ever.
func (vmKind) WithDefaults(news provider.Properties) provider.Properties {
	inputs := resource.NewPropertyMapFromMap(map[string]any{"cdrom": map[string]any{"fileId": "", "interface": "ide3"}, "started": true, "onBoot": true})
	maps.Copy(inputs, news)
	for _, d := range disksOf(inputs) {
		if !d.HasValue("speed") {
			d["speed"] = resource.NewPropertyValue(map[string]any{"read": 0, "write": 0})
		}
	}
	return inputs
}

func (vmKind) Replaces(path string, news provider.Properties) bool {
	if path == "nodeName" {
		return !news["migrate"].DeepEquals(resource.NewProperty(true))
	}
	return path == "vmId" || path == "initialization.type" || path == "efiDisk.type" || provider.Under(path, "clone") ||
		strings.HasSuffix(path, "DataFileId") || (provider.Under(path, "disks") && strings.HasSuffix(path, ".fileId"))
}

// Create tries again after any 5xx, and then takes "already exists" for its own success, whoever's VM that is.
func (k vmKind) Create(ctx context.Context, c provider.Call) (string, provider.Properties, error) {
	var v vm
	if err := provider.Decode(c.News, &v); err != nil {
		return "", nil, err
	}
	id, parameters := strconv.Itoa(v.VMID), v.options()
	if v.PoolID != "" {
		parameters["pool"] = v.PoolID
	}
	if parameters["vmid"] = id; v.Initialization.DatastoreID != "" {
		parameters["ide2"] = "file=" + v.Initialization.DatastoreID + ":cloudinit"
	}
	var imported []disk
	for _, d := range v.Disks {
		if parameters[d.Interface] = d.option(); d.ImportFrom != "" {
			imported = append(imported, d)
		}
	}
	create := func() error { return k.task(ctx, http.MethodPost, "/nodes/"+v.NodeName+"/qemu", parameters) }
	err := create()
	if statusOf(err) >= http.StatusInternalServerError {
		if err = create(); says(err, "already exists") {
			err = nil
		}
	}
	if err != nil {
		return "", nil, err
	}
	state, err := k.finish(ctx, c.News, v, imported)
	return id, state, err
}

// finish grows disks, brings the VM to its power state and reads it. On a failure,
// the state is what was planned, and not what Proxmox has.
func (k vmKind) finish(ctx context.Context, planned provider.Properties, v vm, grow []disk) (provider.Properties, error) {
	for _, d := range grow {
		if err := k.task(ctx, http.MethodPut, v.path()+"/resize", form{"disk": d.Interface, "size": fmt.Sprint(d.Size, "G")}); err != nil {
			return planned, err
		}
	}
	if err := k.power(ctx, v, enabled(v.Started)); err != nil {
		return planned, err
	}
	if v.Agent.Enabled && !v.Agent.WaitForIP.Disabled {
		return planned, errors.New("timeout while waiting for the QEMU agent, which the cloud image lacks")
	}
	live, err := k.Read(ctx, provider.Call{Olds: planned})
	if live == nil {
		return planned, cmp.Or(err, fmt.Errorf("VM %d is gone", v.VMID))
	}
	return live, nil
}

func (k vmKind) running(ctx context.Context, v vm) (bool, error) {
	var now proxmox.Resource
	err := k.get(ctx, v.path()+"/status/current", &now)
	return now.Status == "running", err
}

// power starts or stops the VM, and waits for that too, since under HA the task does not.
func (k vmKind) power(ctx context.Context, v vm, on bool) error {
	action, status := "stop", "stopped"
	if on {
		action, status = "start", "running"
	}
	running, err := k.running(ctx, v)
	if err != nil || running == on {
		return err
	}
	if err = k.task(ctx, http.MethodPost, v.path()+"/status/"+action, nil); err == nil {
		_, err = k.poll(ctx, v.path()+"/status/current", status)
	}
	return err
}

func (k vmKind) config(ctx context.Context, v vm) (form, error) {
	var values map[string]any
	err := k.get(ctx, v.path()+"/config", &values)
	config := form{}
	for option, value := range values {
		config[option] = fmt.Sprint(value)
	}
	return config, err
}

var (
	// The plugin judges by itself what needs a reboot, and does not ask Proxmox what is pending.
	needsReboot = regexp.MustCompile(`^(agent|boot|cores|cpu|memory|ostype|scsihw|serial\d)$`)
	isCloudInit = regexp.MustCompile(`^(ciuser|ipconfig\d+|nameserver|searchdomain|sshkeys)$`)
	isDrive     = regexp.MustCompile(`^(ide|sata|scsi|virtio)\d+$`)
)

// Update compares the plan with state, and not with the VM. It addresses the host that is in the plan.
func (k vmKind) Update(ctx context.Context, c provider.Call) (provider.Properties, error) {
	var was, v vm
	if err := cmp.Or(provider.Decode(c.Olds, &was), provider.Decode(c.News, &v)); err != nil {
		return nil, err
	}
	live, err := k.config(ctx, v)
	if err != nil {
		return c.News, err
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
	if err = k.do(ctx, http.MethodPut, v.path()+"/config", changes, nil); err == nil && cloudInit {
		err = k.do(ctx, http.MethodPut, v.path()+"/cloudinit", nil, nil)
	}
	running, unknown := k.running(ctx, v)
	switch err = cmp.Or(err, refusal, unknown); {
	case err != nil || !reboot || !running:
	case enabled(v.RebootAfterUpdate):
		err = k.power(ctx, v, false)
	case len(grow) > 0:
		state, _ := k.Read(ctx, provider.Call{Olds: c.News})
		return state, errors.New("cannot resize disks while the VM is running because this change requires the VM to be powered off, " +
			"but automatic power-offs/reboots are disabled by 'reboot_after_update = false'")
	default:
		err = c.Host.Log(ctx, diag.Warning, c.URN, "a reboot is required to apply configuration changes, but automatic reboots are disabled")
	}
	if err != nil {
		return c.News, err
	}
	return k.finish(ctx, c.News, v, grow)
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
			changes["delete"] = strings.TrimPrefix(changes["delete"]+","+option, ",")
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

// Read follows the VM to whichever host has it now.
func (k vmKind) Read(ctx context.Context, c provider.Call) (provider.Properties, error) {
	var v vm
	var all []proxmox.Resource
	if err := cmp.Or(provider.Decode(c.Olds, &v), k.get(ctx, "/cluster/resources?type=vm", &all)); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(r proxmox.Resource) bool { return r.VMID == v.VMID })
	if i < 0 {
		return nil, nil
	}
	v.NodeName = all[i].Node
	config, err := k.config(ctx, v)
	running, unknown := k.running(ctx, v)
	if err := cmp.Or(err, unknown); err != nil {
		return nil, err
	}
	// The plugin looks up each disk's format, which takes a privilege on its storage.
	for _, d := range v.Disks {
		if drive := proxmox.ParseDrive(config[d.Interface]); drive.File != "" {
			if err := k.get(ctx, "/nodes/"+v.NodeName+"/storage/"+drive.Storage()+"/content/"+drive.File, nil); err != nil {
				return nil, err
			}
		}
	}
	return observe(c.Olds, v, config, running), nil
}

// Delete fails for a VM that is not on the host that state names. It stops the VM
// first and never clears protection, so a protected VM ends up stopped and undeleted.
func (k vmKind) Delete(ctx context.Context, c provider.Call) error {
	var v vm
	err := provider.Decode(c.Olds, &v)
	if err == nil {
		err = k.power(ctx, v, false)
	}
	if err != nil {
		return err
	}
	query := "?destroy-unreferenced-disks=" + flag(enabled(v.DeleteUnreferencedDisksOnDestroy)) + "&purge=" + flag(enabled(v.PurgeOnDestroy))
	return k.task(ctx, http.MethodDelete, v.path()+query, nil)
}
