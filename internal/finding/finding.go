// Package finding is plain data: the names of the checker's rules, what it and the doctor
// report, and the formats they report in.
package finding

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"
)

// Rule names a kind of fault. Users refer to these in check.ignore and in scripts.
type Rule string

// Rules lists every rule.
var Rules []Rule

func rule(name Rule) Rule {
	Rules = append(Rules, name)
	return name
}

// Rules for any Flux repository.
var (
	BuildFailed        = rule("build-failed")
	DanglingDependency = rule("dangling-dependency")
	DependencyCycle    = rule("dependency-cycle")
	CRDOrder           = rule("crd-order")
	UndefinedVariable  = rule("undefined-variable")
	SharedOwnership    = rule("shared-ownership")
	UnreadSource       = rule("unread-source")
	NamespaceOrder     = rule("namespace-order")
	BlockedReference   = rule("blocked-reference")
	HealthCheck        = rule("health-check")
	ChartValues        = rule("chart-values")
	Schema             = rule("schema")
	DanglingBackend    = rule("dangling-backend")
)

// Rules for this project's stacks, where everything that precedes Flux is known.
var (
	Settings            = rule("settings")
	SecretOrder         = rule("secret-order")
	StorageClassOrder   = rule("storage-class-order")
	StorageProfileOrder = rule("storage-profile-order")
	PlaintextSecret     = rule("plaintext-secret")
	HelmRetry           = rule("helm-retry")
	FloatingVersion     = rule("floating-version")
	CiliumMismatch      = rule("cilium-mismatch")
	StackCollision      = rule("stack-collision")
	AppDefinition       = rule("app-definition")
	StaleApps           = rule("stale-apps")
	CiliumValues        = rule("cilium-values")
	AddressPool         = rule("address-pool")
	WebhookLockout      = rule("webhook-lockout")
	HostAccess          = rule("host-access")
	DeniedImporters     = rule("denied-importers")
	TierTimeout         = rule("tier-timeout")
	LoginDiscovery      = rule("login-discovery")
	DrainBlocked        = rule("drain-blocked")
	ACMEQuota           = rule("acme-quota")
)

// Rules for whether a stack fits its nodes and its surroundings.
var (
	Capacity          = rule("capacity")
	Taints            = rule("taints")
	UnworkableSetting = rule("unworkable-setting")
)

// Severity says how sure and how bad a finding is.
type Severity string

// Only Error fails a check. Unknown marks what cannot be decided offline.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Unknown Severity = "unknown"
)

// Finding is one fault. Its message ends with the remedy.
type Finding struct {
	Rule     Rule     `json:"rule"`
	Severity Severity `json:"severity"`
	Tier     string   `json:"tier"`
	// Object is Kind/namespace/name, Kind/name, or a settings key.
	Object string `json:"object"`
	// File is relative to the repository's root.
	File    string `json:"file"`
	Line    int    `json:"-"`
	Message string `json:"message"`

	// Cause is the same for the findings of one rule that one repair ends. See List.Folded.
	Cause string `json:"-"`
	// Label names the finding among others of its cause, where its tier or object would not.
	Label string `json:"-"`
	// Blocks is the number of tiers that are stuck behind an error.
	Blocks int `json:"-"`
}

// String is the finding on one line.
func (f Finding) String() string {
	var where string
	switch {
	case f.File != "" && f.Line > 0:
		where = fmt.Sprintf("%s:%d: ", f.File, f.Line)
	case f.File != "":
		where = f.File + ": "
	}
	return OneLine(fmt.Sprintf("%s%s: %s [%s]", where, f.Severity, f.Message, f.Rule))
}

// OneLine replaces control characters, so that text from a manifest can neither
// start a line of its own nor drive the terminal.
func OneLine(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || r == '\u2028' || r == '\u2029' {
			return ' '
		}
		return r
	}, s)
}

// List is the result of a check.
type List []Finding

// Sorted returns the findings without repeats, worst first, then by place.
func (l List) Sorted() List {
	rank := map[Severity]int{Error: 0, Warning: 1, Unknown: 2}
	l = slices.Clone(l)
	slices.SortFunc(l, func(a, b Finding) int {
		return cmp.Or(
			cmp.Compare(rank[a.Severity], rank[b.Severity]), cmp.Compare(b.Blocks, a.Blocks), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line),
			cmp.Compare(a.Tier, b.Tier), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(l)
}

const alsoFor = " (the same goes for "

// Folded keeps the first finding of each cause, and makes it name the others.
func (l List) Folded() List {
	type key struct {
		rule     Rule
		severity Severity
		cause    string
	}
	var folded List
	places, others := map[key]int{}, map[int]List{}
	for _, f := range l {
		k := key{f.Rule, f.Severity, f.Cause}
		if i, seen := places[k]; seen && f.Cause != "" {
			others[i] = append(others[i], f)
			continue
		}
		places[k], folded = len(folded), append(folded, f)
	}
	for i, rest := range others {
		if names := folded[i].namesOf(rest); len(names) > 0 {
			folded[i].Message += alsoFor + Some(names) + ")"
		}
	}
	return folded
}

// namesOf names the other findings of f's cause: by object in its own tier, and by tier
// elsewhere. Objects of kinds that have not been named yet come first.
func (f Finding) namesOf(others List) []string {
	var first, later []string
	kind := func(f Finding) string { kind, _, _ := strings.Cut(f.Object, "/"); return kind }
	named, kinds := map[string]bool{cmp.Or(f.Label, f.Object): true}, map[string]bool{kind(f): true}
	for _, other := range others {
		name, repeats := cmp.Or(other.Label, other.Object), false
		if other.Label == "" && other.Tier != f.Tier {
			name = fmt.Sprintf("tier %q", other.Tier)
		} else if other.Label == "" {
			repeats, kinds[kind(other)] = kinds[kind(other)], true
		}
		switch {
		case named[name]:
		case repeats:
			later = append(later, name)
		default:
			first = append(first, name)
		}
		named[name] = true
	}
	return append(first, later...)
}

// Some joins the first few items, and counts the rest.
func Some(items []string) string {
	const shown = 5
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// Of returns the findings of one severity.
func (l List) Of(severity Severity) List {
	return slices.DeleteFunc(slices.Clone(l), func(f Finding) bool { return f.Severity != severity })
}

// Err lists the errors and says how to override one. It is nil when there are none.
func (l List) Err() error {
	errs := l.Of(Error).Folded()
	if len(errs) == 0 {
		return nil
	}
	var b strings.Builder
	fmt.Fprintf(&b, "the cold-start check found %s:", Count(len(errs), "error"))
	for _, f := range errs {
		b.WriteString("\n  " + f.String())
	}
	if i := slices.IndexFunc(errs, func(f Finding) bool { return f.Rule != Settings }); i >= 0 {
		b.WriteString("\nTo go ahead on purpose, add an entry under coldstart:check in the stack file, such as\n  ignore: [" + errs[i].override() + "]")
	}
	return errors.New(b.String())
}

func (f Finding) override() string {
	entry := "{rule: " + string(f.Rule)
	if f.Tier != "" {
		entry += fmt.Sprintf(", tier: %q", f.Tier)
	}
	// One entry should cover all that was folded into the finding.
	if f.Object != "" && !strings.Contains(f.Message, alsoFor) {
		entry += fmt.Sprintf(", object: %q", f.Object)
	}
	return entry + "}"
}

// Count is "1 error" or "2 errors".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Text has one finding a line, then the totals.
func (l List) Text() string { return l.lines(Finding.String) }

func (l List) lines(line func(Finding) string) string {
	var b strings.Builder
	for _, f := range l {
		b.WriteString(line(f) + "\n")
	}
	return b.String() + l.summary() + "\n"
}

func (l List) summary() string {
	if len(l) == 0 {
		return "✓ no findings"
	}
	mark, errs := "✓", len(l.Of(Error))
	if errs > 0 {
		mark = "✗"
	} else if len(l.Of(Unknown)) > 0 {
		mark = "?" // What was not seen may hold an error.
	}
	return fmt.Sprintf("%s %s, %s, %d unknown", mark, Count(errs, "error"), Count(len(l.Of(Warning)), "warning"), len(l.Of(Unknown)))
}

// JSON is {"findings": [...]}.
func (l List) JSON() string { return JSON(map[string]List{"findings": append(List{}, l...)}) }

// JSON writes a report for a script or a person to read.
func JSON[Report any](r Report) string {
	var b strings.Builder
	e := json.NewEncoder(&b)
	e.SetIndent("", "  ")
	e.SetEscapeHTML(false)
	_ = e.Encode(r) // A report is plain data.
	return b.String()
}

// GitHub has workflow commands, which GitHub Actions shows beside the
// lines of a pull request. prefix is the checked folder's place in the repository.
func (l List) GitHub(prefix string) string {
	levels := map[Severity]string{Error: "error", Warning: "warning", Unknown: "notice"}
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
	return l.lines(func(f Finding) string {
		command := fmt.Sprintf("::%s title=%s", levels[f.Severity], f.Rule)
		if f.File != "" {
			command += ",file=" + property.Replace(path.Join(prefix, f.File))
			if f.Line > 0 {
				command += fmt.Sprint(",line=", f.Line)
			}
		}
		return command + "::" + data.Replace(f.Message)
	})
}
