package check

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/agext/levenshtein"

	"coldstart/internal/finding"
	"coldstart/internal/render"
	"coldstart/internal/yamltext"
)

// installer is a script, a manual or the configuration of another tool, with the words in it that count.
type installer struct{ file, words, names string }

var (
	installerFile = regexp.MustCompile(`(?i)(\.(sh|just|tf|j2|tpl|gotmpl)|justfile|makefile|(readme|bootstrap|install|setup)[^/]*\.md|` +
		`(bootstrap|helmfile|taskfile|ansible/|playbooks?/|tasks/|talos).*\.ya?ml)$`)
	// inert matches a line of comment, and a break within a command.
	inert = regexp.MustCompile(`(?m)^[ \t]*#.*|\\\n`)
	// installs matches the lines that could install something: a command, a chart, or a URL on its own. The others
	// are prose, or work on a running cluster. An object, or a helmfile's chart, may also come from a line that names matches.
	installs = regexp.MustCompile(`(?im)^.*(helm (install|upgrade|template)|kubectl.*(create|apply)|apply -|extraManifests|chart(_ref)?\s*[:=]).*|^[ \t-]*[^\s(<]*://\S*( *#.*)?$`)
	names    = regexp.MustCompile(`(?m)name(space)?\s*[:=].*|^.*\b(create|apply)\b.*|\S*\.ya?ml`)
)

// findInstallers reads them, unless the user has said what precedes Flux. Those of the bootstrap come first.
func (p *proof) findInstallers() (all []installer) {
	if p.Known.Before.Complete {
		return nil
	}
	repo, applied := p.Repo.Unfiltered(), map[string]bool{}
	for _, o := range p.Objects {
		applied[o.File] = true
	}
	repo.Walk(".", func(name string, isDir bool) bool {
		if base := path.Base(name); isDir || applied[name] || !installerFile.MatchString(name) {
			return base == ".taskfiles" || !strings.HasPrefix(base, ".") && base != "node_modules"
		}
		data, _ := repo.ReadFile(name) // An unreadable file supports no assumption.
		text := inert.ReplaceAllString(string(yamltext.Plain(data)), " ")
		matching := func(lines *regexp.Regexp) string { return wordsOf(strings.Join(lines.FindAllString(text, -1), " ")) }
		if isBootstrap(name) {
			all = slices.Insert(all, 0, installer{name, wordsOf(text), ""})
		} else {
			all = append(all, installer{name, matching(installs), matching(names)})
		}
		return false
	})
	return all
}

// isBootstrap reports whether a file's name says that it runs before Flux.
func isBootstrap(file string) bool {
	return strings.Contains(strings.ToLower(file), "bootstrap") && path.Ext(file) != ".md"
}

// wordsOf puts one space around each word of a text, so that a search finds only whole ones.
func wordsOf(text string) string {
	return " " + strings.Join(strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }), " ") + " "
}

// installerOf returns a file that names what a use needs, or the manifest of that. Otherwise it returns "".
func (p *proof) installerOf(u use) string {
	words := []string{wordsOf(u.object.Name)}
	if o := p.Find(u.object); o != nil {
		words = append(words, wordsOf(path.Base(path.Dir(o.File))+"/"+path.Base(o.File)))
	} else if u.kind != "" {
		words = p.wordsFor(u)
	}
	for _, i := range p.installers() {
		if mentions(i.words, words) || (u.kind == "" || strings.Contains(i.file, "helmfile")) && mentions(i.names, words) {
			return i.file
		}
	}
	return ""
}

// wordsFor lists the words by which a text may name what a use needs. For a kind,
// those are the parts of its API group, and the names of all that is known to bring it.
func (p *proof) wordsFor(u use) []string {
	if leadsOn(u.object) || strings.HasSuffix(u.object.Kind, "Repository") {
		return []string{wordsOf(u.object.Name)}
	} else if u.kind == "" {
		// A project names what it makes after itself.
		return append(strings.Split(u.object.Name, "-"), wordsOf(u.object.Name), u.object.Namespace)
	}
	labels := strings.Split(path.Dir(u.kind), ".")
	words := labels[:len(labels)-1]
	for _, chart := range p.Known.Charts {
		if chart.Kinds().Has(u.kind) {
			for _, name := range chart.Names {
				words = append(words, strings.TrimSuffix(strings.TrimSuffix(name, "-crds"), "-operator"))
			}
		}
	}
	for _, remote := range p.Known.Remotes {
		if url, _, _ := strings.Cut(remote.URL, "*"); remote.Kinds.Has(u.kind) {
			words = append(words, strings.TrimSpace(wordsOf(url)))
		}
	}
	return words
}

// commonWords are parts of API groups, charts and namespaces that say nothing of whose they are.
var commonWords = []string{
	"api", "app", "apps", "aws", "azure", "gcp", "base", "cluster", "com", "config", "contrib", "controller", "core", "crd", "crds", "default", "dev", "example",
	"fluxcd", "github", "helm", "infra", "install", "k8s", "kube", "kubernetes", "manager", "monitoring", "net", "networking", "operator", "org",
	"policy", "security", "sigs", "storage", "system", "x-k8s", "k8s-sigs", "flux-system", "kube-system",
}

// mentions reports whether text holds one of words that is not a common one.
func mentions(text string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool {
		return len(word) > 2 && !slices.Contains(commonWords, word) && strings.Contains(text, word)
	})
}

// precedesFlux reports whether what a use needs is taken to exist before Flux starts. Where Flux
// would be stuck without it, that is reported as unknown, unless a file of the bootstrap leaves no doubt.
func (p *proof) precedesFlux(u use, stuck bool) bool {
	rule, what, key := finding.DanglingDependency, u.object.String(), "before.objects"
	if u.kind != "" {
		rule, what, key = finding.CRDOrder, "the API group "+path.Dir(u.kind), "before.kinds"
	}
	if p.Known.Before.Complete || u.kind != "" && len(p.Known.Before.Charts) > 0 {
		return false
	}
	var because string
	if file := p.installerOf(u); file != "" {
		// Tiers and releases are named after apps, which a bootstrap mentions for many reasons.
		because, stuck = file+" names it", stuck && (!isBootstrap(file) || leadsOn(u.object))
	}
	for _, r := range p.releases {
		if because == "" && r.precedesFlux() != "" && p.Known.KindsOfChart(r.Chart).Has(u.kind) {
			because = fmt.Sprintf("Flux cannot start without a %s that has %s on", r.Chart, r.precedesFlux())
		}
	}
	if because != "" && stuck && !p.assumed[what] {
		p.assumed[what] = true
		f := p.report(rule, finding.Unknown, u.users[0], "needs %s, which was assumed to precede Flux, because %s; to confirm that, %s", what, because, declare(key))
		f.Cause, f.Label = "assumed", what
	}
	return because != ""
}

// excused reports whether what a use needs, and no tier provides, calls for no finding of its own.
func (p *proof) excused(u use) bool {
	if u.kind != "" {
		return p.intended.Kinds.Has(u.kind) || mentions(p.lost, p.wordsFor(u)) || p.precedesFlux(u, true)
	}
	user := u.users[0]
	return p.exists(u.object) || p.isIntended(u.object) || strings.Contains(p.lost, u.object.Name) ||
		user.Tier.Lost != "" || p.lacksNamespace(user) || p.precedesFlux(u, true)
}

// reportMissing reports an object that nothing provides. With a verb, the use is a reference from one of Flux's objects.
func (p *proof) reportMissing(u use) {
	ref, user, holder, hint := u.object, u.users[0], p.mayBring(u), ""
	if u.verb != "" || ref.Kind == "Namespace" {
		holder, hint = cmp.Or(holder, p.mayCopy(ref)), p.nearMiss(ref)
	}
	// Secrets are often made by hand, and kept out of git.
	if holder == "" && hint == "" && ref.Kind == "Secret" && !p.Known.Before.Complete {
		holder = "outside Flux"
	}
	switch {
	case holder != "":
		f := p.report(u.rule, finding.Unknown, user,
			"%s %s, which is in no manifest that can be read; if it comes from %s, %s", cmp.Or(u.verb, "needs"), ref, holder, declare("before.objects"))
		f.Cause, f.Label = holder, ref.String()
	case u.verb != "":
		p.report(u.rule, finding.Error, user, "%s %s, which does not exist; %s", u.verb, ref, cmp.Or(hint, "add it or correct the name")).Cause = ref.String()
	default:
		remedy := "add it to this tier or one that it depends on" + p.orDeclare(u)
		p.report(u.rule, finding.Error, user, "needs %s, which nothing provides; %s", ref, cmp.Or(hint, remedy)).Cause = ref.String()
	}
}

// orDeclare is the end of a remedy, where something may precede Flux.
func (p *proof) orDeclare(u use) string {
	switch {
	case p.strict():
		return ""
	case u.kind != "":
		return ", or if it precedes Flux " + declare("before.kinds")
	}
	return ", or if it precedes Flux " + declare("before.objects")
}

// nearMiss gives the repair for the usual causes of a dangling reference, or returns "".
func (p *proof) nearMiss(ref render.Ref) string {
	var best *render.Object
	least := min(3, 1+len(ref.Name)/4)
	for _, o := range p.Objects {
		switch {
		case o.Kind != ref.Kind:
		case o.Stem() == ref.Name && o.Namespace == ref.Namespace && o.Name != ref.Name:
			return fmt.Sprintf("its generator names it %s, so set disableNameSuffixHash: true there", o.Name)
		case o.Stem() == ref.Name && least > 0:
			best, least = o, 0
		// A Secret with a similar name is as likely another Secret.
		case o.Namespace == ref.Namespace && ref.Kind != "Secret":
			if distance := levenshtein.Distance(o.Name, ref.Name, nil); distance < least {
				best, least = o, distance
			}
		}
	}
	if best == nil {
		return ""
	}
	return "did you mean " + best.String() + "?"
}
