// Package knowledge holds what cannot be read from a repository: what charts,
// remote manifests and operators bring, and what exists before Flux starts.
// The built-in entries and a user's own file have one format.
package knowledge

import (
	"path"
	"slices"
	"strings"

	"coldstart/internal/check/build"
)

// Base is one knowledge file, or several merged.
type Base struct {
	Before    Before     `key:"before"`
	Charts    []Chart    `key:"charts"`
	Remotes   []Remote   `key:"remotes"`
	Operators []Operator `key:"operators"`
	// ClusterScoped lists custom kinds that have no namespace, although kustomize gives them one.
	ClusterScoped Kinds `key:"clusterScoped"`
}

// Before is what exists before Flux starts.
type Before struct {
	// Complete says that nothing else does, which turns unknowns into errors.
	Complete bool     `key:"complete"`
	Kinds    Kinds    `key:"kinds"`
	Charts   []string `key:"charts"`
	Objects  []Ref    `key:"objects"`
	// Variables are the contents of ConfigMaps and Secrets.
	Variables map[Ref]map[string]string `key:"variables"`
	// Sources are the Flux sources that hold this repository.
	Sources []Ref `key:"sources"`
}

// Chart says what installing a Helm chart does.
type Chart struct {
	Names []string `key:"names" required:"true"`
	// From is part of the repository's URL, for charts with a common name.
	From string `key:"from"`
	// CRDsFolder marks a chart whose CRDs install.crds: Skip leaves out.
	CRDsFolder bool `key:"crdsFolder"`
	// PrecedesFluxWhen lists values that, when true, mean that Flux could not have started without the chart.
	PrecedesFluxWhen []string `key:"precedesFluxWhen"`
	Provides         []Effect `key:"provides"`
	Needs            []Effect `key:"needs"`
}

// Effect is something that a chart brings or needs, under some of its values.
type Effect struct {
	Kinds   Kinds `key:"kinds"`
	Objects []Ref `key:"objects"`
	// When lists values of which one must be true, and UnlessFalse values of which none may be false.
	When        []string `key:"when"`
	UnlessFalse []string `key:"unlessFalse"`
}

// Remote says what a remote base or another repository holds.
type Remote struct {
	// URL has no scheme or query. A * stands for one path segment, and anything may follow.
	URL     string `key:"url" required:"true"`
	Kinds   Kinds  `key:"kinds"`
	Objects []Ref  `key:"objects"`
}

// Operator says what a controller creates once an object of some kind exists.
type Operator struct {
	Kind  string `key:"kind" required:"true"`
	Kinds Kinds  `key:"kinds"`
	// Healthy is the CEL expression that Flux needs in order to wait for the object and those kinds.
	// It is empty when the object has a Ready condition of its own.
	Healthy string `key:"healthy"`
	// Secrets and ConfigMaps are names in the object's namespace, in which {a.b} is a field of the object.
	Secrets    []string `key:"secrets"`
	ConfigMaps []string `key:"configMaps"`
}

// Kinds lists whole API groups ("cert-manager.io", "*.kubevirt.io") and single kinds ("kubevirt.io/KubeVirt").
type Kinds []string

// Has reports whether the list covers a kind.
func (k Kinds) Has(group, kind string) bool {
	return slices.ContainsFunc(Patterns(group, kind), func(p string) bool { return slices.Contains(k, p) })
}

// Patterns returns every entry of Kinds that would cover a kind.
func Patterns(group, kind string) []string {
	patterns := []string{group + "/" + kind, group}
	for _, rest, ok := strings.Cut(group, "."); ok; _, rest, ok = strings.Cut(rest, ".") {
		patterns = append(patterns, "*."+rest)
	}
	return patterns
}

// Ref names an object as findings do: Kind/name or Kind/namespace/name.
type Ref struct{ Kind, Namespace, Name string }

// RefTo drops an object's API group.
func RefTo(id build.ID) Ref { return Ref{id.Kind, id.Namespace, id.Name} }

func (r Ref) String() string {
	return build.ID{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}.String()
}

// Applies reports whether a release with these values has the effect.
func (e Effect) Applies(values build.Fields) bool {
	is := func(want bool) func(string) bool {
		return func(key string) bool {
			value, isBool := values.Get(strings.Split(key, ".")...).(bool)
			return isBool && value == want
		}
	}
	return (len(e.When) == 0 || slices.ContainsFunc(e.When, is(true))) && !slices.ContainsFunc(e.UnlessFalse, is(false))
}

// Chart returns the first entry for a chart, or nil.
func (b *Base) Chart(name, url string) *Chart {
	for i, c := range b.Charts {
		if slices.Contains(c.Names, name) && strings.Contains(url, c.From) {
			return &b.Charts[i]
		}
	}
	return nil
}

// KindsOfChart lists every kind that a chart of this name can bring, under any values.
func (b *Base) KindsOfChart(name string) (kinds Kinds) {
	for _, chart := range b.Charts {
		if slices.Contains(chart.Names, name) {
			for _, effect := range chart.Provides {
				kinds = append(kinds, effect.Kinds...)
			}
		}
	}
	return kinds
}

// Remote returns the first entry for a URL, or nil.
func (b *Base) Remote(url string) *Remote {
	for i, r := range b.Remotes {
		pattern, parts := Segments(r.URL), Segments(url)
		if len(parts) >= len(pattern) && slices.EqualFunc(pattern, parts[:len(pattern)], matches) {
			return &b.Remotes[i]
		}
	}
	return nil
}

func matches(pattern, name string) bool {
	ok, _ := path.Match(pattern, name)
	return ok
}

// SameRepository reports whether two URLs differ only in spelling.
func SameRepository(a, b string) bool { return a != "" && slices.Equal(Segments(a), Segments(b)) }

// Segments splits a URL into its host and path, without what differs between spellings.
func Segments(url string) []string {
	url, _, _ = strings.Cut(strings.ToLower(url), "?")
	if _, rest, ok := strings.Cut(url, "://"); ok {
		url = rest
	}
	parts := strings.FieldsFunc(url, func(r rune) bool { return r == '/' || r == ':' })
	for i, part := range parts {
		parts[i] = strings.TrimSuffix(part[strings.LastIndex(part, "@")+1:], ".git")
	}
	return parts
}

// Supplier names what usually brings a kind, or returns "".
func (b *Base) Supplier(group, kind string) string {
	for _, c := range b.Charts {
		if slices.ContainsFunc(c.Provides, func(e Effect) bool { return e.Kinds.Has(group, kind) }) {
			return "the chart " + c.Names[0]
		}
	}
	for _, r := range b.Remotes {
		if r.Kinds.Has(group, kind) {
			return r.URL
		}
	}
	for _, o := range b.Operators {
		if o.Kinds.Has(group, kind) {
			return "a " + path.Base(o.Kind) + " object"
		}
	}
	return ""
}
