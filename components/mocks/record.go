package mocks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"coldstart/components/shell"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
)

// Resource is one registration.
type Resource struct {
	Type, Name, ParentType string
	Inputs, Outputs        resource.PropertyMap
	// Dependencies are the names of the resources that it waits for directly.
	Dependencies []string
	// Changed is false if Options.After held it with the same inputs, ignored ones aside.
	Changed bool
	// Replaced is true if that change is a replacement, not an update.
	Replaced bool
	// LeftOut is true if Options.Exclude kept it as it was, or from being created.
	LeftOut bool
	// PendingReplacement marks a resource that was deleted to be replaced, and not made again. It stays in state.
	PendingReplacement bool

	Protect, RetainOnDelete, DeleteBeforeReplace bool
	IgnoreChanges, SecretOutputs                 []string
	DeletedWith, Version, CreateTimeout          string
	// Aliases are URNs, and BeforeCreate the names of hooks.
	Aliases, BeforeCreate []string
	ReplacementTrigger    any
}

// Input returns the input at a path such as spec.dependsOn[0].name, with secrets unwrapped, or nil.
func (r *Resource) Input(path string) any {
	parsed, err := resource.ParsePropertyPath(path)
	if err != nil {
		return nil
	}
	value, _ := parsed.Get(resource.NewPropertyValue(plain(resource.NewProperty(r.Inputs))))
	return plain(value)
}

// Var returns a variable that a step's script is given.
func (r *Resource) Var(name string) string {
	program, _ := r.Input("stdin").(string)
	return shell.Var(program, name)
}

// PlainText is the inputs as state would show them: without what is marked secret.
func (r *Resource) PlainText() string {
	return fmt.Sprint(r.Inputs.MapRepl(nil, func(v resource.PropertyValue) (any, bool) { return "[secret]", v.IsSecret() }))
}

func plain(v resource.PropertyValue) any {
	return v.MapRepl(nil, func(v resource.PropertyValue) (any, bool) {
		switch {
		case v.IsSecret():
			return plain(v.SecretValue().Element), true
		case v.IsComputed():
			return "[unknown]", true
		}
		return nil, false
	})
}

// Record is what one run registered.
type Record struct {
	// Components are the component resources, which have no inputs of their own.
	Components []*Resource
	// Log is the messages and warnings, one after another.
	Log string

	resources map[string]*Resource
	runs      int
}

// Get returns a resource by name. It panics if there is none, so that a misspelt name cannot pass a test.
func (r *Record) Get(name string) *Resource {
	found := r.resources[name]
	if found == nil {
		panic(fmt.Sprintf("no resource is named %q; there are %q", name, r.Names()))
	}
	return found
}

// Has reports whether a resource of that name was registered.
func (r *Record) Has(name string) bool { return r.resources[name] != nil }

// Names returns the name of every resource but the components, sorted.
func (r *Record) Names() []string { return slices.Sorted(maps.Keys(r.resources)) }

// Changed returns the names of the resources that were created or changed, sorted.
func (r *Record) Changed() []string {
	return slices.DeleteFunc(r.Names(), func(name string) bool { return !r.resources[name].Changed })
}

// DependsOn reports whether later waits for earlier, directly or not.
func (r *Record) DependsOn(later, earlier string) bool {
	r.Get(earlier)
	seen := map[string]bool{}
	for queue := []string{r.Get(later).Name}; len(queue) > 0; queue = queue[1:] {
		for _, name := range r.resources[queue[0]].Dependencies {
			if name == earlier {
				return true
			}
			if !seen[name] && r.resources[name] != nil {
				seen[name] = true
				queue = append(queue, name)
			}
		}
	}
	return false
}

// Without returns the record as state would be after a refresh had found those resources gone.
func (r *Record) Without(names ...string) *Record {
	left := &Record{resources: maps.Clone(r.resources), runs: r.runs}
	for _, name := range names {
		delete(left.resources, r.Get(name).Name)
	}
	return left
}

// With returns the state that an update leaves when it has got as far as these resources.
func (r *Record) With(resources ...*Resource) *Record {
	left := &Record{resources: map[string]*Resource{}, runs: r.runs + 1}
	maps.Copy(left.resources, r.resources)
	for _, done := range resources {
		left.resources[done.Name] = done
	}
	return left
}

// FailedAt returns the state that this run would leave, on top of before, had the named resource failed.
func (r *Record) FailedAt(name string, before *Record) *Record {
	before = cmp.Or(before, &Record{})
	var done []*Resource
	for other, registered := range r.resources {
		if other != name && !r.DependsOn(other, name) {
			done = append(done, registered)
		}
	}
	if failed := r.Get(name); failed.Replaced && failed.DeleteBeforeReplace {
		pending := *before.Get(name)
		pending.PendingReplacement = true
		done = append(done, &pending)
	}
	return before.With(done...)
}
