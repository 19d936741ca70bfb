//go:build linux

package proxmox

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/diag"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	"coldstart/lab/internal/provider"
)

// ServePlugin runs the proxmoxve plugin.
func ServePlugin([]string) error {
	api := &client{}
	return provider.Serve(provider.Plugin{
		Name: "proxmoxve", Version: "8.3.0", Configure: api.configure,
		Resources: map[string]provider.Resource{
			"proxmoxve:index/vmLegacy:VmLegacy": vmKind{api},
			"proxmoxve:download/file:File":      fileKind{api},
		},
		Functions: map[string]func(context.Context, provider.Properties) (provider.Properties, error){
			"proxmoxve:index/getVmsLegacy:getVmsLegacy":               api.list("qemu", "vms"),
			"proxmoxve:index/getContainersLegacy:getContainersLegacy": api.list("lxc", "containers"),
		},
	})
}

func (c *client) list(kind, output string) func(context.Context, provider.Properties) (provider.Properties, error) {
	type row struct {
		Name     string   `json:"name"`
		NodeName string   `json:"nodeName"`
		Status   string   `json:"status"`
		Tags     []string `json:"tags"`
		Template bool     `json:"template"`
		VMID     int      `json:"vmId"`
	}
	return func(ctx context.Context, args provider.Properties) (provider.Properties, error) {
		var all []Resource
		if err := c.do(ctx, http.MethodGet, "/cluster/resources", nil, &all); err != nil {
			return nil, err
		}
		rows := []row{}
		for _, r := range all {
			if host := args["nodeName"]; r.Type == kind && (!host.IsString() || host.StringValue() == r.Node) {
				rows = append(rows, row{Name: r.Name, NodeName: r.Node, Status: r.Status, VMID: r.VMID, Tags: strings.Fields(strings.ReplaceAll(r.Tags, ";", " "))})
			}
		}
		return provider.Encode(map[string][]row{output: rows})
	}
}

type vmKind struct{ api *client }

func (vmKind) Computed() []string { return []string{"ipv4Addresses", "macAddresses"} }

func (vmKind) Replaces(path string, news provider.Properties) bool {
	if path == "nodeName" {
		return !news["migrate"].DeepEquals(resource.NewProperty(true))
	}
	return path == "vmId" || path == "initialization.type" || path == "efiDisk.type" || provider.Under(path, "clone") ||
		strings.HasSuffix(path, "DataFileId") || (provider.Under(path, "disks") && strings.HasSuffix(path, ".fileId"))
}

func (vm VM) path() string { return fmt.Sprintf("/nodes/%s/qemu/%d", vm.NodeName, vm.VMID) }

func (k vmKind) Create(ctx context.Context, c provider.Call) (string, provider.Properties, error) {
	var vm VM
	if err := provider.Decode(c.News, &vm); err != nil {
		return "", nil, err
	}
	return strconv.Itoa(vm.VMID), nil, k.api.do(ctx, http.MethodPost, "/nodes/"+vm.NodeName+"/qemu", vm, nil)
}

func (k vmKind) Update(ctx context.Context, c provider.Call) (provider.Properties, error) {
	var vm VM
	var settings []Setting
	var now Resource
	err := provider.Decode(c.News, &vm)
	for _, request := range []struct {
		method, path string
		body, result any
	}{
		{http.MethodPut, "/config", &vm, nil},
		{http.MethodGet, "/pending", nil, &settings},
		{http.MethodGet, "/status/current", nil, &now},
	} {
		if err == nil {
			err = k.api.do(ctx, request.method, vm.path()+request.path, request.body, request.result)
		}
	}
	if err != nil {
		return nil, err
	}
	running, due := now.Status == "running", slices.ContainsFunc(settings, func(s Setting) bool { return s.Pending != "" })
	if due && !enabled(vm.RebootAfterUpdate) {
		return nil, c.Host.Log(ctx, diag.Warning, c.URN, "a reboot is required to apply configuration changes, but automatic reboots are disabled")
	}
	if running && (due || !enabled(vm.Started)) {
		running, err = false, k.api.task(ctx, vm.NodeName, http.MethodPost, vm.path()+"/status/shutdown")
	}
	if err == nil && !running && enabled(vm.Started) {
		err = k.api.task(ctx, vm.NodeName, http.MethodPost, vm.path()+"/status/start")
	}
	return nil, err
}

func (k vmKind) Read(ctx context.Context, c provider.Call) (provider.Properties, error) {
	var vm VM
	if err := provider.Decode(c.Olds, &vm); err != nil {
		return nil, err
	}
	var now Resource
	if err := k.api.do(ctx, http.MethodGet, vm.path()+"/status/current", nil, &now); isMissing(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	live := c.Olds.Copy()
	if running := now.Status == "running"; running != enabled(vm.Started) {
		live["started"] = resource.NewProperty(running)
	}
	return live, nil
}

// Delete stops the VM first and never clears protection, so a protected VM ends
// up stopped and undeleted.
func (k vmKind) Delete(ctx context.Context, c provider.Call) error {
	var vm VM
	if err := provider.Decode(c.Olds, &vm); err != nil {
		return err
	}
	stop := "/status/shutdown"
	if vm.StopOnDestroy {
		stop = "/status/stop"
	}
	if err := k.api.task(ctx, vm.NodeName, http.MethodPost, vm.path()+stop); isMissing(err) {
		return nil
	} else if err != nil {
		return err
	}
	return k.api.task(ctx, vm.NodeName, http.MethodDelete, vm.path())
}

type fileKind struct{ api *client }

func (fileKind) Computed() []string { return []string{"size"} }

func (fileKind) Replaces(path string, _ provider.Properties) bool {
	return !slices.Contains([]string{"overwrite", "overwriteUnmanaged", "uploadTimeout", "verify"}, path)
}

func (d Download) storage() string { return "/nodes/" + d.NodeName + "/storage/" + d.DatastoreID }

func (k fileKind) Create(ctx context.Context, c provider.Call) (string, provider.Properties, error) {
	var d Download
	var size float64
	err := provider.Decode(c.News, &d)
	if err == nil {
		err = k.api.do(ctx, http.MethodPost, d.storage()+"/download-url", d, &size)
	}
	return d.volume(), provider.Properties{"size": resource.NewProperty(size)}, err
}

func (fileKind) Update(_ context.Context, c provider.Call) (provider.Properties, error) {
	return c.Olds, nil
}

func (k fileKind) touch(ctx context.Context, method string, c provider.Call) (found bool, err error) {
	var d Download
	if err = provider.Decode(c.Olds, &d); err == nil {
		err = k.api.do(ctx, method, d.storage()+"/content/"+c.ID, nil, nil)
	}
	if isMissing(err) {
		return false, nil
	}
	return err == nil, err
}

func (k fileKind) Read(ctx context.Context, c provider.Call) (provider.Properties, error) {
	if found, err := k.touch(ctx, http.MethodGet, c); !found {
		return nil, err
	}
	return c.Olds, nil
}

func (k fileKind) Delete(ctx context.Context, c provider.Call) error {
	_, err := k.touch(ctx, http.MethodDelete, c)
	return err
}
