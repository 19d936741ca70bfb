package build

import (
	"errors"
	"fmt"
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

// Substitute applies Flux's post-build substitution to o. Where Flux would fail
// on an undefined variable, it leaves the token in place. It also returns the
// variables that o uses without a default.
func Substitute(o *Object, vars map[string]string) (*Object, []string, error) {
	if o.Marked("substitute", "disabled") || !o.Body.Contains("$") {
		return o, nil, nil
	}
	// Flux substitutes into the text of the object, so a value can change its field's type.
	text, err := yaml.Marshal(o.Body)
	if err != nil {
		return o, nil, err
	}
	expanded, needed, err := Expand(string(text), vars)
	if err != nil {
		return o, nil, err
	}
	body, err := ParseFields([]byte(expanded))
	if err != nil {
		return o, needed, errors.New("the result is not valid YAML: " + brief(err))
	}
	return NewObject(body, o.File), needed, nil
}

// Expand substitutes vars into text, and lists the variables that it uses without a default.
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
func required(root envparse.Node) []string {
	var names []string
	for stack := []envparse.Node{root}; len(stack) > 0; {
		node := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		switch n := node.(type) {
		case *envparse.ListNode:
			stack = append(stack, n.Nodes...)
		case *envparse.FuncNode:
			stack = append(stack, n.Args...)
			if !slices.Contains([]string{"-", "+", "=", "?"}, strings.TrimPrefix(n.Name, ":")) {
				names = append(names, n.Param)
			}
		}
	}
	return names
}
