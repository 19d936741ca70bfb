// Package proxmoxve stands in for the proxmoxve plugin 8.3.0, on machines that
// lack it. It is a client of Proxmox's API, and keeps the real plugin's faults.
// Its tests run against both, when the real one is on the PATH.
package proxmoxve

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	binding "coldstart/components/proxmox"
	"coldstart/lab/internal/provider"
	"coldstart/lab/internal/proxmox"
)

// Serve runs the plugin.
func Serve([]string) error {
	api := &client{}
	return provider.Serve(provider.Plugin{
		Name: "proxmoxve", Version: binding.PluginVersion, Configure: api.configure, Bridged: true,
		Resources: map[string]provider.Resource{binding.VMType: api.vms(), binding.FileType: api.files()},
		// The first release calls these, in the drill that upgrades from it.
		Functions: map[string]func(context.Context) (provider.Properties, error){
			"proxmoxve:index/getVmsLegacy:getVmsLegacy":               api.guests("qemu", "vms"),
			"proxmoxve:index/getContainersLegacy:getContainersLegacy": api.guests("lxc", "containers"),
		},
	})
}

// guests is a function that lists the guests of one kind.
func (c *client) guests(kind, output string) func(context.Context) (provider.Properties, error) {
	return func(ctx context.Context) (provider.Properties, error) {
		var all []proxmox.Resource
		err := c.get(ctx, "/cluster/resources?type=vm", &all)
		found := []any{}
		for _, r := range all {
			if r.Type == kind {
				found = append(found, map[string]any{"vmId": r.VMID, "name": r.Name, "nodeName": r.Node})
			}
		}
		return resource.NewPropertyMapFromMap(map[string]any{output: found}), err
	}
}

// file is the inputs of a download.
type file struct {
	NodeName, DatastoreID, ContentType, URL, FileName, Checksum, ChecksumAlgorithm string
	OverwriteUnmanaged                                                             bool
}

func (f file) storage() string { return "/nodes/" + f.NodeName + "/storage/" + f.DatastoreID }

func (f file) id() string { return f.DatastoreID + ":" + f.ContentType + "/" + f.FileName }

func (c *client) files() provider.Resource {
	inPlace := []string{"overwrite", "overwriteUnmanaged", "uploadTimeout", "verify"}
	return provider.Resource{
		Computed: []string{"size"}, Create: c.download, Delete: c.deleteFile,
		Replaces: func(path string) bool { return !slices.Contains(inPlace, path) },
		Update: func(ctx context.Context, call provider.Call) (provider.Properties, error) {
			return c.findFile(ctx, call.News)
		},
		Read: func(ctx context.Context, state provider.Properties) (provider.Properties, error) {
			live, _ := c.findFile(ctx, state) // The plugin takes any failure, such as a host that is down, for a file that is gone.
			return live, nil
		},
	}
}

func (c *client) download(ctx context.Context, call provider.Call) (string, provider.Properties, error) {
	var f file
	if err := provider.Decode(call.News, &f); err != nil {
		return "", nil, err
	}
	if err := c.get(ctx, "/nodes/"+f.NodeName+"/query-url-metadata?url="+url.QueryEscape(f.URL), nil); err != nil {
		return "", nil, err
	}
	parameters := form{"content": f.ContentType, "filename": f.FileName, "url": f.URL, "checksum": f.Checksum, "checksum-algorithm": f.ChecksumAlgorithm}
	download := func() error { return c.task(ctx, http.MethodPost, f.storage()+"/download-url", parameters) }
	err := download()
	if says(err, "refusing to override existing file") && f.OverwriteUnmanaged {
		err = cmp.Or(c.deleteFile(ctx, call.News), download())
	}
	if err != nil {
		return "", nil, err
	}
	state, err := c.findFile(ctx, call.News)
	return f.id(), state, err
}

// findFile returns state with the file's size, or nil if the file is not on its storage.
func (c *client) findFile(ctx context.Context, state provider.Properties) (provider.Properties, error) {
	var f file
	var volumes []proxmox.Volume
	err := provider.Decode(state, &f)
	if err == nil {
		err = c.get(ctx, f.storage()+"/content?content="+f.ContentType, &volumes)
	}
	i := slices.IndexFunc(volumes, func(v proxmox.Volume) bool { return v.ID == f.id() })
	if i < 0 {
		return nil, err
	}
	state = state.Copy()
	state["size"] = resource.NewProperty(float64(volumes[i].Size))
	return state, nil
}

func (c *client) deleteFile(ctx context.Context, state provider.Properties) error {
	var f file
	if err := provider.Decode(state, &f); err != nil {
		return err
	}
	return c.do(ctx, http.MethodDelete, f.storage()+"/content/"+url.PathEscape(f.id()), nil, nil)
}
