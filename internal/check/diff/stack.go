package diff

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"coldstart/internal/check"
	"coldstart/internal/check/source"
	"coldstart/internal/check/tree"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
	"coldstart/internal/yamltext"
)

// Stack compares the project's folder with the same folder at a git revision.
//
// The tier graph is compiled in, so both sides get today's graph, each under its
// own settings. The report says so when the graph's code differs.
func Stack(ctx context.Context, projectDir string, s *settings.Settings, ref string) (*Report, error) {
	baseDir, err := os.MkdirTemp("", "coldstart-diff-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(baseDir)
	commit, err := resolve(ctx, projectDir, ref)
	if err != nil {
		return nil, err
	}
	if err := requireMerged(ctx, projectDir); err != nil {
		return nil, err
	}
	if err := export(ctx, projectDir, commit, baseDir); err != nil {
		return nil, err
	}
	code, err := changedCode(ctx, projectDir, commit)
	if err != nil {
		return nil, err
	}
	head, err := check.StackTree(projectDir, s)
	if err != nil {
		return nil, err
	}

	r := &Report{Stack: s.Stack, Base: ref}
	if _, err := os.Stat(filepath.Join(baseDir, settings.FileName(s.Stack))); os.IsNotExist(err) {
		r.NeedsUp = []string{"the stack is new"}
		r.compare(&tree.Tree{}, head)
		return r, nil
	}
	old, _ := settings.LoadFile(baseDir, s.Stack)
	if old == nil {
		old = s
		r.Unknown = append(r.Unknown, "the stack file at "+ref+" is not valid today, so both sides use today's settings")
	}
	base, err := check.StackTree(baseDir, old)
	if _, wrongInput := errors.AsType[settings.Problem](err); wrongInput {
		r.Unknown = append(r.Unknown, "the tiers or overrides at "+ref+" are not valid, so that side is shown without overrides")
		base, err = check.PlainTree(baseDir, old)
	}
	if err != nil {
		return nil, fmt.Errorf("at %s: %w", ref, err)
	}
	r.NeedsUp = slices.Concat(tierChanges(base, head), variableChanges(tiers.Vars(old), tiers.Vars(s), head), settingChanges(old, s))
	if len(code) > 0 {
		r.NeedsUp = append(r.NeedsUp, "the program changed: "+strings.Join(code[:min(len(code), 5)], ", ")+more(len(code)-5))
	}
	if slices.ContainsFunc(code, func(file string) bool { return strings.HasPrefix(file, "internal/tiers/") }) {
		r.Unknown = append(r.Unknown, "internal/tiers changed, and both sides use today's: a tier or variable that was removed there is not shown, "+
			"and a tier that uses a new variable stalls until up; see pulumi preview")
	}
	r.base, r.head = base, head
	r.compare(base, head)
	return r, nil
}

func more(n int) string {
	if n <= 0 {
		return ""
	}
	return fmt.Sprintf(" and %d more", n)
}

func cleanPath(tier *tree.Tier) string { return source.Clean(tier.Spec.Path) }

func tierChanges(base, head *tree.Tree) (changes []string) {
	for _, tier := range head.Tiers {
		// Flux itself creates a tier that another tier applies.
		if len(tier.Parents) > 0 {
			continue
		}
		switch old := base.Tier(tier.Ref()); {
		case old == nil || old.Failure != nil && !base.Repo.IsDir(cleanPath(old)):
			changes = append(changes, "tier "+tier.Name()+" is new")
		case !reflect.DeepEqual(old.Spec.Patches, tier.Spec.Patches):
			changes = append(changes, "tier "+tier.Name()+" gets other values from "+settings.ValuesFolder)
		case !reflect.DeepEqual(old.Object.Body, tier.Object.Body):
			changes = append(changes, "tier "+tier.Name()+" has other components, dependencies or timing")
		}
	}
	for _, tier := range base.Tiers {
		if len(tier.Parents) == 0 && head.Tier(tier.Ref()) == nil {
			changes = append(changes, "tier "+tier.Name()+" is removed")
		}
	}
	return changes
}

func variableChanges(before, after map[string]string, head *tree.Tree) (changes []string) {
	for _, vars := range []map[string]string{before, after} {
		maps.DeleteFunc(vars, func(name, _ string) bool { return yamltext.IsEscaped(name) })
	}
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if old, existed := before[name]; !existed {
			changes = append(changes, "variable "+name+" is new"+stalling(head, name))
		} else if old != after[name] {
			changes = append(changes, fmt.Sprintf("variable %s changes from %s to %s", name, old, after[name]))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, kept := after[name]; !kept {
			changes = append(changes, "variable "+name+" is removed")
		}
	}
	return changes
}

// stalling names the tiers that cannot build between the merge and the up that defines a variable.
func stalling(head *tree.Tree, variable string) string {
	var names []string
	for _, tier := range head.Tiers {
		if tier.Reads[variable] {
			names = append(names, tier.Name())
		}
	}
	if len(names) == 0 {
		return ""
	}
	return ", and until then it stalls " + strings.Join(names, ", ")
}

func settingChanges(before, after *settings.Settings) []string {
	var keys []string
	a, b := reflect.ValueOf(*before), reflect.ValueOf(*after)
	for i := range a.NumField() {
		if key := a.Type().Field(i).Tag.Get("key"); key != "" && key != "check" && !reflect.DeepEqual(a.Field(i).Interface(), b.Field(i).Interface()) {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	return []string{"settings changed under " + strings.Join(keys, ", ")}
}
