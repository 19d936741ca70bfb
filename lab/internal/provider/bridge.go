package provider

import (
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/plugin"
	"github.com/pulumi/pulumi/sdk/v3/go/common/util/deepcopy"
	"github.com/pulumi/pulumi/sdk/v3/go/common/util/rpcutil/rpcerror"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"google.golang.org/grpc/codes"
)

// Defaulter is a Resource whose inputs have defaults.
type Defaulter interface {
	WithDefaults(news Properties) Properties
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

// partial returns a failure that has the engine save state all the same, if there is any.
func partial(id string, state Properties, failure error) error {
	props, err := plugin.MarshalProperties(state, wire)
	if state == nil || err != nil {
		return failure
	}
	return rpcerror.WithDetails(rpcerror.New(codes.Unknown, failure.Error()),
		&rpc.ErrorResourceInitFailed{Id: id, Properties: props, Reasons: []string{failure.Error()}})
}
