// Package provider serves a stand-in Pulumi resource plugin. It does not accept
// secrets, so the engine unwraps inputs and marks the outputs of the same name.
package provider

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	sdk "github.com/pulumi/pulumi/sdk/v3/go/pulumi/provider"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
)

// Properties are a resource's inputs or state.
type Properties = resource.PropertyMap

// Call is one operation on a resource.
type Call struct {
	URN resource.URN
	ID  string
	// Olds is the state. News are the inputs, and are nil on read and delete.
	Olds, News Properties
	Host       *sdk.HostClient
	// Timeout is the resource's own for a create or an update, or zero.
	Timeout time.Duration
}

// Resource is one resource type.
type Resource interface {
	// Replaces reports whether a change at a path, such as disks[0].size,
	// replaces the resource.
	Replaces(path string, news Properties) bool
	// Computed names the outputs that a preview cannot know.
	Computed() []string
	// Create and Update return the computed outputs.
	Create(context.Context, Call) (id string, outputs Properties, err error)
	Update(context.Context, Call) (Properties, error)
	// Read returns the live state, or nil if the resource is gone.
	Read(context.Context, Call) (Properties, error)
	Delete(context.Context, Call) error
}

// Plugin describes a plugin.
type Plugin struct {
	Name, Version string
	Configure     func(Properties) error
	Resources     map[string]Resource
	// Functions take no arguments.
	Functions map[string]func(context.Context) (Properties, error)
	// Bridged makes it act as a plugin made from a Terraform provider. Create and
	// Update then return the whole state, which is saved even beside an error. An
	// ignored path keeps its value from state, and a refresh changes inputs too.
	Bridged bool
}

// Serve runs the plugin until the engine ends it.
func Serve(p Plugin) error {
	schema, err := loadSchema(p.Name)
	if err != nil {
		return err
	}
	return sdk.Main(p.Name, func(host *sdk.HostClient) (rpc.ResourceProviderServer, error) {
		return &server{plugin: p, schema: schema, host: host}, nil
	})
}

// Decode fills a struct from properties, by its JSON names.
func Decode(props Properties, into any) error {
	encoded, err := json.Marshal(props.Mappable())
	if err != nil {
		return err
	}
	return json.Unmarshal(encoded, into)
}

// Encode is the reverse of Decode.
func Encode(value any) (Properties, error) {
	var plain map[string]any
	encoded, err := json.Marshal(value)
	if err == nil {
		err = json.Unmarshal(encoded, &plain)
	}
	return resource.NewPropertyMapFromMap(plain), err
}

type server struct {
	rpc.UnimplementedResourceProviderServer
	plugin Plugin
	schema *schema
	host   *sdk.HostClient
}

var wire = plugin.MarshalOptions{KeepUnknowns: true, SkipNulls: true, SkipInternalKeys: true}

func (s *server) call(urn, id string, olds, news *structpb.Struct) (kind Resource, c Call, err error) {
	c = Call{URN: resource.URN(urn), ID: id, Host: s.host}
	if kind = s.plugin.Resources[string(c.URN.Type())]; kind == nil {
		return nil, c, fmt.Errorf("the lab's %s plugin has no resource type %s", s.plugin.Name, c.URN.Type())
	}
	if c.Olds, err = plugin.UnmarshalProperties(olds, wire); err == nil && news != nil {
		c.News, err = plugin.UnmarshalProperties(news, wire)
	}
	return kind, c, err
}

func (s *server) GetPluginInfo(context.Context, *emptypb.Empty) (*rpc.PluginInfo, error) {
	return &rpc.PluginInfo{Version: s.plugin.Version}, nil
}

func (s *server) GetSchema(context.Context, *rpc.GetSchemaRequest) (*rpc.GetSchemaResponse, error) {
	return &rpc.GetSchemaResponse{Schema: fmt.Sprintf(`{"name": %q}`, s.plugin.Name)}, nil
}

func (s *server) Cancel(context.Context, *emptypb.Empty) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

func (s *server) CheckConfig(_ context.Context, req *rpc.CheckRequest) (*rpc.CheckResponse, error) {
	news, err := plugin.UnmarshalProperties(req.News, wire)
	return &rpc.CheckResponse{Inputs: req.News, Failures: s.schema.checkProvider(news)}, err
}

func (s *server) Configure(_ context.Context, req *rpc.ConfigureRequest) (*rpc.ConfigureResponse, error) {
	args, err := plugin.UnmarshalProperties(req.Args, wire)
	if err == nil && s.plugin.Configure != nil {
		err = s.plugin.Configure(args)
	}
	return &rpc.ConfigureResponse{SupportsPreview: true}, err
}

func (s *server) Invoke(ctx context.Context, req *rpc.InvokeRequest) (*rpc.InvokeResponse, error) {
	function := s.plugin.Functions[req.Tok]
	if function == nil {
		return nil, fmt.Errorf("the lab's %s plugin has no function %s", s.plugin.Name, req.Tok)
	}
	result, err := function(ctx)
	if err != nil {
		return nil, err
	}
	encoded, err := plugin.MarshalProperties(result, wire)
	return &rpc.InvokeResponse{Return: encoded}, err
}

func (s *server) Check(_ context.Context, req *rpc.CheckRequest) (*rpc.CheckResponse, error) {
	kind, c, err := s.call(req.Urn, "", req.Olds, req.News)
	if err != nil {
		return nil, err
	}
	checked := &rpc.CheckResponse{Inputs: req.News, Failures: s.schema.checkResource(string(c.URN.Type()), c.News)}
	if defaulter, ok := kind.(Defaulter); ok {
		checked.Inputs, err = plugin.MarshalProperties(defaulter.WithDefaults(c.News), wire)
	}
	return checked, err
}

func (s *server) Diff(_ context.Context, req *rpc.DiffRequest) (*rpc.DiffResponse, error) {
	kind, c, err := s.call(req.Urn, req.Id, req.Olds, req.News)
	if err != nil {
		return nil, err
	}
	if s.plugin.Bridged {
		c.News = keepIgnored(c.Olds, c.News, req.IgnoreChanges)
		c.Olds = narrowed(c.Olds, c.News)
	}
	return Diff(kind, c.Olds, c.News, req.IgnoreChanges), nil
}

// Diff compares state with new inputs.
func Diff(kind Resource, olds, news Properties, ignored []string) *rpc.DiffResponse {
	result := &rpc.DiffResponse{Changes: rpc.DiffResponse_DIFF_NONE, HasDetailedDiff: true, DetailedDiff: map[string]*rpc.PropertyDiff{}}
	changes := olds.Diff(news, func(key resource.PropertyKey) bool { return slices.Contains(kind.Computed(), string(key)) })
	if changes == nil {
		return result
	}
	for path, change := range plugin.NewDetailedDiffFromObjectDiff(changes, false) {
		if slices.ContainsFunc(ignored, func(prefix string) bool { return Under(path, prefix) }) {
			continue
		}
		top := path[:strings.IndexAny(path+".", ".[")]
		if kind.Replaces(path, news) {
			change = change.ToReplace()
			result.Replaces = append(result.Replaces, top)
		}
		result.Changes = rpc.DiffResponse_DIFF_SOME
		result.Diffs = append(result.Diffs, top)
		result.DetailedDiff[path] = &rpc.PropertyDiff{Kind: rpc.PropertyDiff_Kind(change.Kind)} //nolint:gosec // six values, in the same order
	}
	return result
}

// Under reports whether path is prefix or lies inside it.
func Under(path, prefix string) bool {
	return path == prefix || strings.HasPrefix(path, prefix+".") || strings.HasPrefix(path, prefix+"[")
}

// state is the inputs together with the computed outputs, unknown in a preview.
func (s *server) state(kind Resource, news, outputs Properties, preview bool) (*structpb.Struct, error) {
	if s.plugin.Bridged && outputs != nil {
		return plugin.MarshalProperties(outputs, wire)
	}
	all := news.Copy()
	for _, name := range kind.Computed() {
		key := resource.PropertyKey(name)
		if value, ok := outputs[key]; ok {
			all[key] = value
		} else if preview {
			all[key] = resource.MakeComputed(resource.NewProperty(""))
		}
	}
	return plugin.MarshalProperties(all, wire)
}

func (s *server) Create(ctx context.Context, req *rpc.CreateRequest) (*rpc.CreateResponse, error) {
	kind, c, err := s.call(req.Urn, "", nil, req.Properties)
	c.Timeout = time.Duration(req.Timeout) * time.Second
	var outputs Properties
	if err == nil && !req.Preview {
		c.ID, outputs, err = kind.Create(ctx, c)
	}
	if err != nil && s.plugin.Bridged {
		return nil, partial(c.ID, outputs, err)
	}
	if err != nil {
		return nil, err
	}
	props, err := s.state(kind, c.News, outputs, req.Preview)
	return &rpc.CreateResponse{Id: c.ID, Properties: props}, err
}

func (s *server) Update(ctx context.Context, req *rpc.UpdateRequest) (*rpc.UpdateResponse, error) {
	kind, c, err := s.call(req.Urn, req.Id, req.Olds, req.News)
	c.Timeout = time.Duration(req.Timeout) * time.Second
	var outputs Properties
	if err == nil && s.plugin.Bridged {
		c.News = keepIgnored(c.Olds, c.News, req.IgnoreChanges)
	}
	if err == nil && !req.Preview {
		outputs, err = kind.Update(ctx, c)
	}
	if err != nil && s.plugin.Bridged {
		return nil, partial(c.ID, outputs, err)
	}
	if err != nil {
		return nil, err
	}
	props, err := s.state(kind, c.News, outputs, req.Preview)
	return &rpc.UpdateResponse{Properties: props}, err
}

func (s *server) Read(ctx context.Context, req *rpc.ReadRequest) (*rpc.ReadResponse, error) {
	kind, c, err := s.call(req.Urn, req.Id, req.Properties, req.Inputs)
	if err != nil {
		return nil, err
	}
	inputs := c.News
	c.News = nil
	live, err := kind.Read(ctx, c)
	if err != nil || live == nil {
		return &rpc.ReadResponse{}, err
	}
	read := &rpc.ReadResponse{Id: req.Id, Inputs: req.Inputs}
	if read.Properties, err = plugin.MarshalProperties(live, wire); err == nil && s.plugin.Bridged {
		read.Inputs, err = plugin.MarshalProperties(narrowed(live, inputs), wire)
	}
	return read, err
}

func (s *server) Delete(ctx context.Context, req *rpc.DeleteRequest) (*emptypb.Empty, error) {
	kind, c, err := s.call(req.Urn, req.Id, req.Properties, nil)
	if err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, kind.Delete(ctx, c)
}
