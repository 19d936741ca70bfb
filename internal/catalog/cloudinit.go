package catalog

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/yamltext"
)

// maxCloudInit is KubeVirt's limit on inline user data.
const maxCloudInit = 2048

// userData is cloud-init's input. A #cloud-config is YAML inside YAML, so each
// variable is escaped for the place where it stands there.
type userData struct {
	text  string
	names []string
	forms []yamltext.Form
	// scalars are those of a #cloud-config, with a marker for each variable.
	scalars []*yaml.Node
}

var marker = regexp.MustCompile(`VARIABLE(\d+)MARK`)

func scalarsOf(text string) (scalars []*yaml.Node) {
	var document yaml.Node
	if strings.HasPrefix(text, "#cloud-config") && yaml.Unmarshal([]byte(text), &document) == nil {
		walk(&document, func(n *yaml.Node) {
			if n.Kind == yaml.ScalarNode {
				scalars = append(scalars, n)
			}
		})
	}
	return scalars
}

func newUserData(text string) userData {
	u := userData{text: cmp.Or(text, "#cloud-config\n")}
	u.scalars = scalarsOf(yamltext.Rewrite(u.text, yamltext.Same, func(name string) string {
		u.names = append(u.names, name)
		return fmt.Sprintf("VARIABLE%dMARK", len(u.names)-1)
	}))
	u.forms = slices.Repeat([]yamltext.Form{yamltext.Text}, len(u.names)+1)
	for _, n := range u.scalars {
		u.replaceMarkers(n, func(i int) string {
			switch {
			case n.Style == yaml.SingleQuotedStyle:
				u.forms[i] = yamltext.SingleQuoted
			case n.Style == yaml.DoubleQuotedStyle:
				u.forms[i] = yamltext.DoubleQuoted
			case isWhole(n):
				u.forms[i] = yamltext.Unquoted
			}
			return ""
		})
	}
	return u
}

func isWhole(n *yaml.Node) bool { return n.Style == 0 && marker.FindString(n.Value) == n.Value }

func (u userData) replaceMarkers(n *yaml.Node, with func(i int) string) string {
	return marker.ReplaceAllStringFunc(n.Value, func(found string) string {
		if i, err := strconv.Atoi(marker.FindStringSubmatch(found)[1]); err == nil && i < len(u.names) {
			return with(i)
		}
		return found
	})
}

func (u userData) forFlux() string { return yamltext.String(u.text, u.forms...) }

// checkUserData judges what a stack's variables make of it.
func (s stack) checkUserData(a *app) {
	u, next := newUserData(a.VM.CloudInit), 0
	final := yamltext.Rewrite(u.text, yamltext.Same, func(name string) string {
		next++
		return u.forms[next-1].Apply(name, s.vars[name])
	})
	if len(final) > maxCloudInit {
		a.Errorf("vm.cloudInit", "%d bytes is more than KubeVirt's limit of %d; have it fetch the rest", len(final), maxCloudInit)
	}
	// An unquoted value with both text and a variable has no place for an escape.
	read := map[string]bool{}
	for _, n := range scalarsOf(final) {
		read[n.Value] = true
	}
	for _, n := range u.scalars {
		want := u.replaceMarkers(n, func(i int) string { return s.vars[u.names[i]] })
		if n.Style == 0 && want != n.Value && !read[want] && (!isWhole(n) || !strings.ContainsAny(want, `[{"`)) {
			a.Warnf("vm.cloudInit", "in stack %s, cloud-init would not read %q on its line %d as written; put that value in quotes", s.Stack, want, n.Line)
		}
	}
}
