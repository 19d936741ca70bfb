package render

import (
	"cmp"
	"embed"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/yamltext"
)

// Knowledge holds what cannot be read from a repository: what charts, remote manifests and operators
// bring, and what exists before Flux starts. The built-in entries and a user's own file have one format.
type Knowledge struct {
	Before    Before        `key:"before"`
	Charts    []KnownChart  `key:"charts"`
	Remotes   []KnownRemote `key:"remotes"`
	Operators []Operator    `key:"operators"`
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

// KnownChart says what installing a Helm chart does.
type KnownChart struct {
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

// KnownRemote says what a remote base or another repository holds.
type KnownRemote struct {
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

// Has reports whether the list covers a kind, which is spelt as ID.Type spells it.
func (k Kinds) Has(kind string) bool {
	return slices.ContainsFunc(Patterns(kind), func(p string) bool { return slices.Contains(k, p) })
}

// Patterns returns every entry of Kinds that would cover a kind.
func Patterns(kind string) []string {
	patterns := []string{kind, path.Dir(kind)}
	for _, rest, ok := strings.Cut(path.Dir(kind), "."); ok; _, rest, ok = strings.Cut(rest, ".") {
		patterns = append(patterns, "*."+rest)
	}
	return patterns
}

// Applies reports whether a release with these values has the effect.
func (e Effect) Applies(values Fields) bool {
	is := func(want bool) func(string) bool {
		return func(key string) bool {
			value, isBool := values.Get(strings.Split(key, ".")...).(bool)
			return isBool && value == want
		}
	}
	return (len(e.When) == 0 || slices.ContainsFunc(e.When, is(true))) && !slices.ContainsFunc(e.UnlessFalse, is(false))
}

// Chart returns the first entry for a chart, if there is one.
func (b *Knowledge) Chart(name, url string) (KnownChart, bool) {
	for _, c := range b.Charts {
		if slices.Contains(c.Names, name) && strings.Contains(url, c.From) {
			return c, true
		}
	}
	return KnownChart{}, false
}

// KindsOfChart lists every kind that a chart of this name can bring, under any values.
func (b *Knowledge) KindsOfChart(name string) (kinds Kinds) {
	for _, chart := range b.Charts {
		if slices.Contains(chart.Names, name) {
			kinds = append(kinds, chart.Kinds()...)
		}
	}
	return kinds
}

// Kinds lists every kind that the chart can bring, under any values.
func (c KnownChart) Kinds() (kinds Kinds) {
	for _, effect := range c.Provides {
		kinds = append(kinds, effect.Kinds...)
	}
	return kinds
}

// Remote returns the first entry for a URL, or nil.
func (b *Knowledge) Remote(url string) *KnownRemote {
	for i, r := range b.Remotes {
		pattern, parts := Segments(r.URL), Segments(url)
		if len(parts) >= len(pattern) && slices.EqualFunc(pattern, parts[:len(pattern)], matches) {
			return &b.Remotes[i]
		}
	}
	return nil
}

// sameRepository reports whether two URLs differ only in spelling.
func sameRepository(a, b string) bool { return a != "" && slices.Equal(Segments(a), Segments(b)) }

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
func (b *Knowledge) Supplier(kind string) string {
	if i := slices.IndexFunc(b.Charts, func(c KnownChart) bool { return c.Kinds().Has(kind) }); i >= 0 {
		return "the chart " + b.Charts[i].Names[0]
	}
	if i := slices.IndexFunc(b.Remotes, func(r KnownRemote) bool { return r.Kinds.Has(kind) }); i >= 0 {
		return b.Remotes[i].URL
	}
	if i := slices.IndexFunc(b.Operators, func(o Operator) bool { return o.Kinds.Has(kind) }); i >= 0 {
		return "a " + path.Base(b.Operators[i].Kind) + " object"
	}
	return ""
}

// KnowledgeFile is the user's own knowledge file, at the repository's root.
const KnowledgeFile = ".coldstart-check.yaml"

//go:embed knowledge/*.yaml
var builtin embed.FS

var builtInKnowledge = sync.OnceValues(func() (all []*Knowledge, err error) {
	files, _ := builtin.ReadDir("knowledge") // These are compiled in.
	for _, f := range files {
		data, _ := builtin.ReadFile("knowledge/" + f.Name())
		b, mistake := parseKnowledge("built-in "+f.Name(), data)
		all, err = append(all, b), cmp.Or(err, mistake)
	}
	return all, err
})

// loadKnowledge returns the built-in knowledge under the entries of a user's file, which may be empty.
func loadKnowledge(user []byte) (*Knowledge, error) {
	base, err := parseKnowledge(KnowledgeFile, user)
	all, mistake := builtInKnowledge()
	if err := cmp.Or(err, mistake); err != nil {
		return nil, err
	}
	for _, b := range all {
		base.Before.Kinds = append(base.Before.Kinds, b.Before.Kinds...)
		base.Before.Objects = append(base.Before.Objects, b.Before.Objects...)
		base.Charts = append(base.Charts, b.Charts...)
		base.Remotes = append(base.Remotes, b.Remotes...)
		base.Operators = append(base.Operators, b.Operators...)
		base.ClusterScoped = append(base.ClusterScoped, b.ClusterScoped...)
	}
	return base, nil
}

var kindPattern = regexp.MustCompile(`^(\*\.)?[a-z0-9.-]+$|^[a-z0-9.-]+/[A-Z][A-Za-z0-9]*$`)

func parseKnowledge(file string, data []byte) (*Knowledge, error) {
	var b Knowledge
	var problems yamltext.Problems
	d := yamltext.Decoder{Report: yamltext.NewReport(file, &problems)}
	// Kinds that could never match are refused.
	d.Custom = func(key string, n *yaml.Node, v reflect.Value, tag reflect.StructTag) bool {
		switch name, kind := tag.Get("key"), strings.TrimSpace(n.Value); {
		case v.Kind() != reflect.String:
		case name == "kind" && !strings.Contains(kind, "/"):
			d.Reject(key, "must be group/Kind")
		case (name == "kinds" || name == "clusterScoped") && !kindPattern.MatchString(kind):
			d.Reject(key, "%q must be an API group or group/Kind, such as cert-manager.io/Certificate", kind)
		}
		return false
	}
	switch documents, problem := yamltext.Documents(data); {
	case problem != nil:
		problem.File = file
		return nil, *problem
	case len(documents) > 1:
		d.Errorf("", "it holds more than one YAML document; merge them")
	case len(documents) == 1:
		d.Decode(documents[0], &b)
	}
	return &b, problems.Sorted().Err()
}
