package render

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	envparse "github.com/fluxcd/pkg/envsubst/parse"
	"sigs.k8s.io/yaml"
)

// Token is how a variable is written. It also stands in for a value that cannot be known.
func Token(name string) string { return "${" + name + "}" }

// Unresolved reports whether text still holds a variable.
func Unresolved(text string) bool { return strings.Contains(text, "${") }

// Expand substitutes vars into text as Flux does, and lists the variables that it uses without a default.
// Where Flux would fail on an undefined one, it leaves the token in place.
func Expand(text string, vars map[string]string) (expanded string, needed []string, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("a ${...} expression is out of range")
		}
	}()
	tree, err := envparse.Parse(text)
	if err != nil {
		return "", nil, fmt.Errorf("a ${...} expression is malformed (%w)", err)
	}
	needed = slices.Compact(slices.Sorted(slices.Values(required(tree.Root))))
	expanded, err = envsubst.Eval(text, func(name string) (string, bool) {
		value, ok := vars[name]
		if _, isNeeded := slices.BinarySearch(needed, name); isNeeded && !ok {
			return Token(name), true
		}
		return value, ok
	})
	return expanded, needed, err
}

// required lists the variables that strict substitution insists on.
func required(nodes ...envparse.Node) (names []string) {
	for len(nodes) > 0 {
		node := nodes[len(nodes)-1]
		nodes = nodes[:len(nodes)-1]
		switch n := node.(type) {
		case *envparse.ListNode:
			nodes = append(nodes, n.Nodes...)
		case *envparse.FuncNode:
			nodes = append(nodes, n.Args...)
			if !slices.Contains([]string{"-", "+", "=", "?"}, strings.TrimPrefix(n.Name, ":")) {
				names = append(names, n.Param)
			}
		}
	}
	return names
}

// readVariables reports whether it found every source of the tier's variables.
func (t *Tree) readVariables(tier *Tier) (complete bool) {
	post := tier.Spec.PostBuild
	vars := map[string]string{}
	tier.Opaque, complete = nil, true
	for _, from := range post.SubstituteFrom {
		data, found := t.variablesIn(from.In(tier.Object.Namespace), tier)
		maps.Copy(vars, data)
		if complete = complete && found; !found && (!from.Optional || !t.Known.Before.Complete) {
			tier.Opaque = append(tier.Opaque, from)
		}
	}
	maps.Copy(vars, post.Substitute)
	for name, value := range vars {
		vars[name] = strings.ReplaceAll(value, "\n", "")
	}
	// With no variables at all, Flux leaves the text alone.
	if tier.Variables = nil; len(vars) > 0 || len(tier.Opaque) > 0 || post.Strategy == "Always" {
		tier.Variables = vars
	}
	return complete
}

// variablesIn returns a ConfigMap's or Secret's entries. A Secret's values stay
// tokens, so that they reach no finding and no rendered manifest.
func (t *Tree) variablesIn(ref Ref, reader *Tier) (map[string]string, bool) {
	data, declared := t.Known.Before.Variables[ref]
	holder := t.Find(ref)
	if i := slices.IndexFunc(reader.Objects, func(o *Object) bool { return o.Ref() == ref }); holder == nil && i >= 0 {
		holder = reader.Objects[i]
	}
	if !declared && holder != nil {
		data = holder.Data()
	}
	vars := map[string]string{}
	for name, value := range data {
		if vars[name] = value; ref.Kind == "Secret" || IsCiphertext(value) {
			vars[name] = Token(name)
		}
	}
	if data == nil {
		for _, name := range t.secretKeys[ref] {
			vars[name] = Token(name)
		}
	}
	return vars, declared || holder != nil || len(vars) > 0
}

// substitute fills in the tier's variables, and notes what it could not.
func (t *Tier) substitute(o *Object) *Object {
	if t.Variables == nil || o.Marked("substitute", "disabled") || !o.Body.Contains("$") {
		return o
	}
	// Flux substitutes into the text of the object, so a value can change its field's type.
	text, _ := json.Marshal(o.Body) // Fields holds only what JSON can.
	text, _ = converted(text, yaml.JSONToYAML)
	expanded, needed, err := Expand(string(text), t.Variables)
	fault := Fault{Object: o, Err: err}
	switch body, invalid := ParseFields([]byte(expanded)); {
	case err != nil:
		needed = nil
	case invalid != nil:
		fault.Err = errors.New("the result is not valid YAML: " + brief(invalid))
	default:
		fault.Object = NewObject(body, o.File)
	}
	for _, name := range needed {
		t.Reads[name] = true
		if _, defined := t.Variables[name]; !defined {
			fault.Undefined = append(fault.Undefined, name)
		}
	}
	if fault.Err != nil || len(fault.Undefined) > 0 {
		t.Faults = append(t.Faults, fault)
	}
	return fault.Object
}

// secretKeys returns the name and the keys of the Secret that an operator makes from o, if o lists them all.
func secretKeys(o *Object) (name string, keys []string) {
	switch spec := o.Body.Map("spec"); o.Type() {
	case "bitnami.com/SealedSecret":
		return o.Name, slices.AppendSeq(slices.Collect(maps.Keys(spec.Map("encryptedData"))), maps.Keys(spec.Map("template", "data")))
	case "external-secrets.io/ExternalSecret":
		name, template := cmp.Or(spec.Text("target", "name"), o.Name), spec.Map("target", "template")
		keys = slices.Collect(maps.Keys(template.Map("data")))
		switch {
		case template.Get("templateFrom") != nil || spec.Text("target", "creationPolicy") == "Merge":
		case len(keys) > 0 && template.Text("mergePolicy") != "Merge":
			return name, keys
		case spec.Get("dataFrom") == nil:
			for _, entry := range spec.Items("data") {
				keys = append(keys, entry.Text("secretKey"))
			}
			return name, keys
		}
	}
	return "", nil
}
