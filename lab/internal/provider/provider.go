// Package provider serves a stand-in Pulumi resource plugin. It does not accept
// secrets, so the engine unwraps inputs and marks the outputs of the same name.
package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/common/util/deepcopy"
	"github.com/pulumi/pulumi/sdk/v3/go/common/util/rpcutil/rpcerror"
	sdk "github.com/pulumi/pulumi/sdk/v3/go/pulumi/provider"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"
)

// UpstreamVariable names the optional folder of upstream files.
const UpstreamVariable = "COLDSTART_UPSTREAM"

// Properties are a resource's inputs or state.
type Properties = resource.PropertyMap

// Call is one operation on a resource.
type Call struct {
	URN resource.URN
	// Olds is the state, and News are the inputs.
	Olds, News Properties
	Host       *sdk.HostClient
	// Timeout is the resource's own for a create or an update, or zero.
	Timeout time.Duration
}

// Resource is one resource type.
type Resource struct {
	// Computed names the outputs that a preview cannot know.
	Computed []string
	// Replaces reports whether a change at a path, such as disks[0].size, replaces the resource.
	Replaces func(path string) bool
	// Check returns the inputs with their defaults, or refuses them. It is optional.
	Check func(news Properties) (Properties, error)
	// Create and Update return the computed outputs.
	Create func(context.Context, Call) (id string, outputs Properties, err error)
	Update func(context.Context, Call) (Properties, error)
	// Read returns the live state, or nil if the resource is gone.
	Read   func(ctx context.Context, state Properties) (Properties, error)
	Delete func(ctx context.Context, state Properties) error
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
	return sdk.Main(p.Name, func(host *sdk.HostClient) (rpc.ResourceProviderServer, error) {
		return &server{plugin: p, host: host}, nil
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

type server struct {
	rpc.UnimplementedResourceProviderServer
	plugin Plugin
	host   *sdk.HostClient
}

var wire = plugin.MarshalOptions{KeepUnknowns: true, SkipNulls: true, SkipInternalKeys: true}

func (s *server) call(urn string, olds, news *structpb.Struct) (kind Resource, c Call, err error) {
	c = Call{URN: resource.URN(urn), Host: s.host}
	kind, known := s.plugin.Resources[string(c.URN.Type())]
	if !known {
		return kind, c, fmt.Errorf("the lab's %s plugin has no resource type %s", s.plugin.Name, c.URN.Type())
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
	kind, c, err := s.call(req.Urn, req.Olds, req.News)
	if err != nil || kind.Check == nil {
		return &rpc.CheckResponse{Inputs: req.News}, err
	}
	checked, refusal := kind.Check(c.News)
	inputs, err := plugin.MarshalProperties(checked, wire)
	return &rpc.CheckResponse{Inputs: inputs}, cmp.Or(refusal, err)
}

func (s *server) Diff(_ context.Context, req *rpc.DiffRequest) (*rpc.DiffResponse, error) {
	kind, c, err := s.call(req.Urn, req.Olds, req.News)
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
	changes := olds.Diff(news, func(key resource.PropertyKey) bool { return slices.Contains(kind.Computed, string(key)) })
	for path, change := range plugin.NewDetailedDiffFromObjectDiff(changes, false) {
		isUnder := func(parent string) bool {
			return strings.HasPrefix(path+".", parent+".") || strings.HasPrefix(path, parent+"[")
		}
		if slices.ContainsFunc(ignored, isUnder) {
			continue
		}
		top := path[:strings.IndexAny(path+".", ".[")]
		if kind.Replaces(path) {
			change = change.ToReplace()
			result.Replaces = append(result.Replaces, top)
		}
		result.Changes = rpc.DiffResponse_DIFF_SOME
		result.Diffs = append(result.Diffs, top)
		result.DetailedDiff[path] = &rpc.PropertyDiff{Kind: rpc.PropertyDiff_Kind(change.Kind)} //nolint:gosec // six values, in the same order
	}
	return result
}

// outcome returns the state after a create or an update: the inputs together with the computed outputs, which are unknown in a preview.
func (s *server) outcome(kind Resource, id string, news, outputs Properties, preview bool, failure error) (*structpb.Struct, error) {
	if s.plugin.Bridged && outputs != nil {
		state, err := plugin.MarshalProperties(outputs, wire)
		if failure != nil && err == nil { // The engine saves the state that comes with this kind of failure.
			partial := &rpc.ErrorResourceInitFailed{Id: id, Properties: state, Reasons: []string{failure.Error()}}
			failure = rpcerror.WithDetails(rpcerror.New(codes.Unknown, failure.Error()), partial)
		}
		return state, cmp.Or(failure, err)
	}
	all := news.Copy()
	for _, name := range kind.Computed {
		key := resource.PropertyKey(name)
		if value, ok := outputs[key]; ok {
			all[key] = value
		} else if preview {
			all[key] = resource.MakeComputed(resource.NewProperty(""))
		}
	}
	state, err := plugin.MarshalProperties(all, wire)
	return state, cmp.Or(failure, err)
}

func (s *server) Create(ctx context.Context, req *rpc.CreateRequest) (*rpc.CreateResponse, error) {
	kind, c, err := s.call(req.Urn, nil, req.Properties)
	c.Timeout = time.Duration(req.Timeout) * time.Second
	var id string
	var outputs Properties
	if err == nil && !req.Preview {
		id, outputs, err = kind.Create(ctx, c)
	}
	state, err := s.outcome(kind, id, c.News, outputs, req.Preview, err)
	return &rpc.CreateResponse{Id: id, Properties: state}, err
}

func (s *server) Update(ctx context.Context, req *rpc.UpdateRequest) (*rpc.UpdateResponse, error) {
	kind, c, err := s.call(req.Urn, req.Olds, req.News)
	c.Timeout = time.Duration(req.Timeout) * time.Second
	var outputs Properties
	if err == nil && s.plugin.Bridged {
		c.News = keepIgnored(c.Olds, c.News, req.IgnoreChanges)
	}
	if err == nil && !req.Preview {
		outputs, err = kind.Update(ctx, c)
	}
	state, err := s.outcome(kind, req.Id, c.News, outputs, req.Preview, err)
	return &rpc.UpdateResponse{Properties: state}, err
}

func (s *server) Read(ctx context.Context, req *rpc.ReadRequest) (*rpc.ReadResponse, error) {
	kind, c, err := s.call(req.Urn, req.Properties, req.Inputs)
	if err != nil {
		return nil, err
	}
	live, err := kind.Read(ctx, c.Olds)
	if err != nil || live == nil {
		return &rpc.ReadResponse{}, err
	}
	read := &rpc.ReadResponse{Id: req.Id, Inputs: req.Inputs}
	if read.Properties, err = plugin.MarshalProperties(live, wire); err == nil && s.plugin.Bridged {
		read.Inputs, err = plugin.MarshalProperties(narrowed(live, c.News), wire)
	}
	return read, err
}

func (s *server) Delete(ctx context.Context, req *rpc.DeleteRequest) (*emptypb.Empty, error) {
	kind, c, err := s.call(req.Urn, req.Properties, nil)
	if err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, kind.Delete(ctx, c.Olds)
}

// Clone returns a copy that shares nothing with props.
func Clone(props Properties) Properties { return deepcopy.Copy(props).(Properties) }

// keepIgnored returns news with state's value at each ignored path.
func keepIgnored(olds, news Properties, ignored []string) Properties {
	result := resource.NewProperty(Clone(news))
	for _, text := range ignored {
		path, err := resource.ParsePropertyPath(text)
		if err != nil {
			continue
		}
		if old, found := path.Get(resource.NewProperty(olds)); found {
			path.Set(result, old)
		} else {
			path.Delete(result)
		}
	}
	return result.ObjectValue()
}

// narrow returns value without the keys that shape lacks. State holds many
// defaults and outputs that no input mentions, and those are not changes.
func narrow(value, shape resource.PropertyValue) resource.PropertyValue {
	switch {
	case value.IsObject() && shape.IsObject():
		result := Properties{}
		for key, part := range shape.ObjectValue() {
			if kept, found := value.ObjectValue()[key]; found {
				result[key] = narrow(kept, part)
			}
		}
		return resource.NewProperty(result)
	case value.IsArray() && shape.IsArray():
		result := append([]resource.PropertyValue{}, value.ArrayValue()...)
		for i := range min(len(result), len(shape.ArrayValue())) {
			result[i] = narrow(result[i], shape.ArrayValue()[i])
		}
		return resource.NewProperty(result)
	}
	return value
}

func narrowed(props, shape Properties) Properties {
	return narrow(resource.NewProperty(props), resource.NewProperty(shape)).ObjectValue()
}
