package crds

import (
	"encoding/json"
	"strings"
)

// schema is the part of OpenAPI that a schemaless CRD needs.
type schema struct {
	Type       string            `json:"type"`
	Open       bool              `json:"x-kubernetes-preserve-unknown-fields,omitempty"`
	Default    json.RawMessage   `json:"default,omitempty"`
	Properties map[string]schema `json:"properties,omitempty"`
}

func open(properties map[string]schema) schema {
	return schema{Type: "object", Open: true, Properties: properties}
}

func text(fallback string) schema {
	return schema{Type: "string", Default: json.RawMessage(`"` + fallback + `"`)}
}

// specDefaults are those the real Flux controllers rely on: they dereference these fields unchecked.
var specDefaults = map[string]map[string]schema{
	"GitRepository": {"timeout": text("60s")},
	"OCIRepository": {"timeout": text("60s"), "provider": text("generic")},
	"Bucket":        {"timeout": text("60s"), "provider": text("generic")},
	"HelmChart":     {"version": text("*"), "reconcileStrategy": text("ChartVersion")},
}

func schemaless(kind Kind) ([]byte, error) {
	plural, group, _ := strings.Cut(kind.Name, ".")
	root := open(map[string]schema{"spec": open(specDefaults[kind.Kind])})
	if strings.HasSuffix(group, ".toolkit.fluxcd.io") && kind.Kind != "Alert" && kind.Kind != "Provider" {
		// This default is what keeps a health check waiting until a controller has seen the object.
		status := open(map[string]schema{"observedGeneration": {Type: "integer"}})
		status.Default = json.RawMessage(`{"observedGeneration":-1}`)
		root.Properties["status"] = status
	}

	type object = map[string]any
	var versions []object
	subresources := object{"status": object{}}
	if group == "velero.io" { // which writes status with the rest of the object
		subresources = object{}
	}
	for i, version := range kind.Versions {
		versions = append(versions, object{
			"name": version, "served": true, "storage": i == 0,
			"subresources": subresources,
			"schema":       object{"openAPIV3Schema": root},
		})
	}
	metadata := object{"name": kind.Name}
	if strings.HasSuffix(group, ".k8s.io") {
		metadata["annotations"] = object{"api-approved.kubernetes.io": "unapproved, a stand-in"}
	}
	return json.Marshal(object{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata,
		"spec": object{
			"group": group, "scope": kind.Scope, "versions": versions,
			"names": object{"plural": plural, "kind": kind.Kind},
		},
	})
}
