// Package record is what a stack's state remembers, as plain data: its machines,
// its cluster and the nodes that leave. It does not import Pulumi.
package record

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"coldstart/components/shell"
)

// Cluster starts the name of every resource of the program. It is not the
// stack's name, so that renaming a stack renames no VM.
const Cluster = "cluster"

// ListedKeyMark ends each line of a node's authorized_keys that comes from the stack's list of keys.
const ListedKeyMark = "listed-by-coldstart"

// The types of the resources that are read back.
const (
	// StashType holds a record. It needs no plugin.
	StashType = "pulumi:index:Stash"
	StepType  = "command:remote:Command"
	VMType    = "proxmoxve:index/vmLegacy:VmLegacy"
	// DeletionType is the component that takes the place of a VM that is deleted.
	DeletionType = "coldstart:index:DeletedVM"

	configMapType = "kubernetes:core/v1:ConfigMap"
	tierType      = "kubernetes:kustomize.toolkit.fluxcd.io/v1:Kustomization"
)

// format is the version of the records' JSON. A field may be added without raising it.
const format = 1

// Resource is the part of a resource's outputs that is read back. It may hold secrets.
type Resource struct {
	URN  URN    `json:"-"`
	Type string `json:"-"`

	// Input is a record's content, and Output the first content that it had.
	Input  string `json:"input"`
	Output string `json:"output"`

	// These are a step's.
	Stdout     string          `json:"stdout"`
	Triggers   []string        `json:"triggers"`
	Update     string          `json:"update"`
	Stdin      string          `json:"stdin"`
	Connection json.RawMessage `json:"connection"`

	// These are a VM's, as of its last update or refresh.
	Protection  bool   `json:"protection"`
	Host        string `json:"nodeName"`
	VMID        int    `json:"vmId"`
	Description string `json:"description"`
	Purge       *bool  `json:"purgeOnDestroy"`
	Hardware

	// Data is a ConfigMap's, and Spec a tier's.
	Data map[string]string `json:"data"`
	Spec struct {
		Components []string `json:"components"`
	} `json:"spec"`
}

// URN is Pulumi's name for a resource: urn:pulumi:STACK::PROJECT::PARENT_TYPE$TYPE::NAME.
type URN string

func (u URN) part(i int) string { return append(strings.SplitN(string(u), "::", 4), "", "", "")[i] }

// Type is the resource's own type, without its parents'.
func (u URN) Type() string { return u.part(2)[strings.LastIndex(u.part(2), "$")+1:] }

// Name is the name that the program gave the resource.
func (u URN) Name() string { return u.part(3) }

// Var returns a variable that a step's script was last given.
func (r Resource) Var(name string) string { return shell.Var(r.Stdin, name) }

// TriggerComment ends the update command of a step that runs again in place, whose own triggers never change.
func TriggerComment(triggers []string) string {
	text, _ := json.Marshal(triggers) // strings always encode
	return " # " + string(text)
}

// LastTriggers returns the triggers that a step last ran with.
func (r Resource) LastTriggers() (triggers []string) {
	if _, comment, _ := strings.Cut(r.Update, " # "); json.Unmarshal([]byte(comment), &triggers) != nil {
		return r.Triggers
	}
	return triggers
}

// When returns the value of a trigger that a step last ran with.
func (r Resource) When(name string) string {
	for _, trigger := range r.LastTriggers() {
		if value, ok := strings.CutPrefix(trigger, name+"="); ok {
			return value
		}
	}
	return ""
}

// Snapshot is the resources of a stack, components aside, by name. The zero value is an empty stack.
type Snapshot map[string]Resource

// Add reads one resource of the state from its decrypted outputs. It leaves out components.
func (s Snapshot) Add(urn URN, outputs []byte) error {
	r, name := Resource{URN: urn, Type: urn.Type()}, urn.Name()
	ofNode := r.Type == StashType || r.Type == VMType || strings.HasPrefix(r.Type, "command:")
	switch {
	case name == "" || strings.HasPrefix(r.Type, "coldstart:"):
		return nil
	case !ofNode && s.Has(name): // a tier, which its owner named, must not hide what is read back
		return nil
	case (ofNode || r.Type == configMapType || r.Type == tierType) && json.Unmarshal(outputs, &r) != nil: // the parser's error could quote a secret
		return fmt.Errorf("the state of %s is not in a form that this release knows", name)
	}
	s[name] = r
	return nil
}

// Has reports whether the stack held the resource.
func (s Snapshot) Has(name string) bool {
	_, ok := s[name]
	return ok
}

// HasStep reports whether the stack held a step of that name.
func (s Snapshot) HasStep(name string) bool { return s[name].Type == StepType }

// Between returns, sorted, the X of every resource named prefix + X + suffix.
func (s Snapshot) Between(prefix, suffix string) []string {
	var found []string
	for name := range s {
		rest, hasPrefix := strings.CutPrefix(name, prefix)
		if middle, hasSuffix := strings.CutSuffix(rest, suffix); hasPrefix && hasSuffix && !strings.Contains(middle, "/") {
			found = append(found, middle)
		}
	}
	slices.Sort(found)
	return found
}

// nodesWith is Between for resources of one type, since a tier may be named like a node's part.
func (s Snapshot) nodesWith(kind, prefix, suffix string) []string {
	return slices.DeleteFunc(s.Between(prefix, suffix), func(node string) bool { return s[prefix+node+suffix].Type != kind })
}

type envelope[T any] struct {
	Format int `json:"format"`
	Record T   `json:"record"`
}

// Encode returns a record's content.
func Encode[T any](value T) (string, error) {
	data, err := json.Marshal(envelope[T]{format, value})
	return string(data), err
}

// Get returns the record of that name, or nil.
func Get[T any](s Snapshot, name string) (*T, error) {
	r, ok := s[name]
	if !ok || r.Type != StashType && r.Type != "" {
		return nil, nil
	}
	var e envelope[T]
	if err := json.Unmarshal([]byte(r.Input), &e); err != nil || e.Format != format {
		return nil, fmt.Errorf("the record %s in state was not written by this release or an earlier one; update the project", name)
	}
	return &e.Record, nil
}
