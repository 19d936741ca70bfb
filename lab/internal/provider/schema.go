package provider

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
)

// UpstreamVariable names the optional folder of upstream files.
const UpstreamVariable = "COLDSTART_UPSTREAM"

// SchemaPath is where the real plugin's schema lies in the upstream folder.
func SchemaPath(upstream, plugin string) string {
	return filepath.Join(upstream, "providers", plugin+".schema.json")
}

// schema is the part of a real plugin's schema that describes inputs. A nil one
// accepts everything.
type schema struct {
	Provider  resourceSpec
	Resources map[string]resourceSpec
	Types     map[string]objectSpec
}

type resourceSpec struct {
	InputProperties map[string]typeSpec
	RequiredInputs  []string
}

type objectSpec struct {
	Type       string
	Properties map[string]typeSpec
	Required   []string
}

type typeSpec struct {
	Type                        string
	Ref                         string `json:"$ref"`
	Items, AdditionalProperties *typeSpec
}

func loadSchema(plugin string) (*schema, error) {
	upstream := os.Getenv(UpstreamVariable)
	text, err := os.ReadFile(SchemaPath(upstream, plugin))
	if upstream == "" || errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	s := &schema{}
	return s, errors.Join(err, json.Unmarshal(text, s))
}

type failures = []*rpc.CheckFailure

func failure(path, format string, args ...any) failures {
	return failures{{Property: path, Reason: path + ": " + fmt.Sprintf(format, args...)}}
}

func (s *schema) checkResource(token string, inputs Properties) failures {
	if s == nil {
		return nil
	}
	spec := s.Resources[token]
	return s.checkObject("", objectSpec{Properties: spec.InputProperties, Required: spec.RequiredInputs}, inputs)
}

// checkProvider checks names only, because configuration may arrive as JSON text.
func (s *schema) checkProvider(config Properties) (found failures) {
	if s == nil {
		return nil
	}
	for _, key := range config.StableKeys() {
		if _, known := s.Provider.InputProperties[string(key)]; !known && key != "version" && key != "pluginDownloadURL" {
			found = append(found, failure(string(key), "unknown key")...)
		}
	}
	return found
}

func (s *schema) checkObject(prefix string, spec objectSpec, object Properties) (found failures) {
	for _, name := range spec.Required {
		if !object.HasValue(resource.PropertyKey(name)) {
			found = append(found, failure(prefix+name, "required, but not set")...)
		}
	}
	for _, key := range object.StableKeys() {
		if property, known := spec.Properties[string(key)]; known {
			found = append(found, s.checkValue(prefix+string(key), property, object[key])...)
		} else {
			found = append(found, failure(prefix+string(key), "unknown key")...)
		}
	}
	return found
}

func (s *schema) checkValue(path string, spec typeSpec, v resource.PropertyValue) (found failures) {
	named, isNamed := s.Types[strings.TrimPrefix(spec.Ref, "#/types/")]
	if isNamed {
		spec.Type = named.Type
	}
	switch kind := spec.Type; {
	case v.IsComputed(), v.IsNull(), kind == "",
		kind == "string" && v.IsString(), kind == "boolean" && v.IsBool(), kind == "number" && v.IsNumber(),
		kind == "integer" && v.IsNumber() && v.NumberValue() == math.Trunc(v.NumberValue()):
	case kind == "array" && v.IsArray():
		for i, item := range v.ArrayValue() {
			found = append(found, s.checkValue(fmt.Sprintf("%s[%d]", path, i), *spec.Items, item)...)
		}
	case kind == "object" && v.IsObject() && isNamed:
		return s.checkObject(path+".", named, v.ObjectValue())
	case kind == "object" && v.IsObject():
		for key, item := range v.ObjectValue() {
			if spec.AdditionalProperties != nil {
				found = append(found, s.checkValue(path+"."+string(key), *spec.AdditionalProperties, item)...)
			}
		}
	default:
		return failure(path, "must be of type %s, not %s", kind, v.TypeString())
	}
	return found
}
