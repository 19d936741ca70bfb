package catalog

import (
	"maps"
	"slices"
	"strings"

	"coldstart/internal/yamltext"
)

// link resolves dependencies, and sets each app's wave and needs. apps are sorted by name.
func link(apps []*app) {
	byName := make(map[string]*app, len(apps))
	for _, a := range apps {
		if first := byName[a.Name]; first == nil {
			byName[a.Name] = a
		} else if a.Name != "" {
			a.Errorf("name", "%s is also defined at %s; rename one", a.Name, first.at("name"))
		}
	}
	for _, a := range apps {
		for i, name := range a.DependsOn {
			switch d := byName[name]; {
			case d == nil:
				a.Errorf(yamltext.Item("dependsOn", i), "no app is called %q; %s", name, suggestApp(name, byName))
			case slices.Index(a.DependsOn, name) == i:
				a.dependencies, d.dependants = append(a.dependencies, d), append(d.dependants, a)
			}
		}
		a.validateSharedSecrets(byName)
	}
	walk := walker{onPath: map[*app]int{}}
	for _, a := range apps {
		walk.visit(a)
	}
}

func suggestApp(name string, byName map[string]*app) string {
	if best := yamltext.Nearest(name, slices.Sorted(maps.Keys(byName))); best != "" {
		return "did you mean " + best + "?"
	}
	return "define it, or remove it here"
}

type walker struct {
	path   []string
	onPath map[*app]int
}

// visit places a after its dependencies. An app is done once it has needs.
func (w *walker) visit(a *app) {
	if a.needs != nil {
		return
	}
	w.onPath[a] = len(w.path)
	w.path = append(w.path, a.Name)
	needs := map[string]bool{}
	for _, d := range a.dependencies {
		if start, cycle := w.onPath[d]; cycle {
			a.Errorf(yamltext.Item("dependsOn", slices.Index(a.DependsOn, d.Name)), "%s -> %s is a cycle; remove one of these dependencies",
				strings.Join(w.path[start:], " -> "), d.Name)
			continue
		}
		w.visit(d)
		maps.Copy(needs, d.needs)
		// Nothing waits for the VMs' tier and it waits for no wave, so a VM orders nothing.
		if a.VM == nil && d.VM == nil {
			a.wave = max(a.wave, d.wave+1)
		}
	}
	for _, p := range parts {
		if p.neededBy(a) {
			needs[p.name] = true
		}
	}
	a.needs = needs
	w.path = w.path[:len(w.path)-1]
	delete(w.onPath, a)
}

// chain is the longest run of dependencies that starts at a.
func (a *app) chain() string {
	for _, d := range a.dependencies {
		if d.VM == nil && d.wave == a.wave-1 {
			return a.Name + " -> " + d.chain()
		}
	}
	return a.Name
}
