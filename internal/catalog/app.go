package catalog

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"coldstart/internal/settings"
	"coldstart/internal/tiers"
	"coldstart/internal/yamltext"
)

// app is a definition and what follows from it and from its neighbours.
type app struct {
	Definition
	source

	// web is the port behind the Gateway, and direct are those on the app's own address.
	web    *Port
	direct []Port

	dependencies, dependants []*app
	wave                     int
	// needs holds the names of the parts that it or a dependency needs.
	needs map[string]bool

	// tag is the image's tag as image automation has left it.
	tag string
	// assigned is the address that the catalog chose, for an app that names none.
	assigned string
	// emptiesVolumes is false for an app that has only volumes from before the catalog did so, to spare it a restart.
	emptiesVolumes bool
}

func (a *app) usesKeycloak() bool { return a.Auth.Mode == authOIDC || a.Auth.Mode == authForward }

// meantFor reports whether the definition asks for the app in a stack.
func (a *app) meantFor(stack string) bool { return a.Stacks == nil || slices.Contains(a.Stacks, stack) }

// lacking lists the parts that the app needs and the stack does not have.
func (a *app) lacking(s *settings.Settings) []part {
	return slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return !a.needs[p.name] || p.presentIn(s) })
}

func (a *app) runsIn(s *settings.Settings) bool { return a.meantFor(s.Stack) && len(a.lacking(s)) == 0 }

// needLabels mark the app's objects for the components and the patch that leave it out.
func (a *app) needLabels() labels {
	marks := labels{}
	for name := range a.needs {
		marks[needLabel(name)] = "true"
	}
	if a.Stacks != nil {
		marks[tiers.LimitedLabel] = "true"
	}
	for _, stack := range a.Stacks {
		marks[tiers.StackLabel(stack)] = "true"
	}
	return marks
}

// folder is that of the app's tier.
func (a *app) folder() string {
	if a.VM != nil {
		return vmsFolder
	}
	return waveFolder(a.wave)
}

func waveFolder(wave int) string { return "wave-" + strconv.Itoa(wave) }

func (a *app) hostname() string { return yamltext.Raw(a.Host) + ".${DOMAIN}" }

func (a *app) url() string { return "https://" + a.hostname() }

// serviceName leaves the app's own name to a chart, which is likely to use it.
func (a *app) serviceName() string {
	if a.Chart != nil {
		return a.Name + "-ports"
	}
	return a.Name
}

const nameLabel = "app.kubernetes.io/name"

// selector matches the pods that serve the app's ports.
func (a *app) selector() labels {
	switch {
	case a.Chart == nil:
		return labels{nameLabel: a.Name}
	case len(a.Chart.Selector) == 0:
		return labels{"app.kubernetes.io/instance": a.Name}
	}
	selector := labels{}
	for key, value := range a.Chart.Selector {
		selector[yamltext.Literal(key)] = asString(value)
	}
	return selector
}

// policyLabels are the two labels without which no pod is admitted.
func (a *app) policyLabels() labels {
	return labels{egressClassLabel: a.Egress, authModeLabel: a.Auth.Mode}
}

func (p Port) transport() string {
	if p.Protocol == protocolUDP {
		return "UDP"
	}
	return "TCP"
}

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
				a.Errorf(yamltext.Item("dependsOn", i), "no app is called %q; %s", name, yamltext.Suggest(name, slices.Sorted(maps.Keys(byName)), "define it, or remove it here"))
			case slices.Index(a.DependsOn, name) == i:
				a.dependencies, d.dependants = append(a.dependencies, d), append(d.dependants, a)
			}
		}
		a.validateSharedSecrets(byName)
	}
	for _, a := range apps {
		a.visit(nil)
	}
}

// visit places a after its dependencies, which path has led to. An app is done once it has needs.
func (a *app) visit(path []string) {
	if a.needs != nil {
		return
	}
	path = append(path, a.Name)
	needs := map[string]bool{}
	for _, d := range a.dependencies {
		if start := slices.Index(path, d.Name); start >= 0 {
			a.Errorf(yamltext.Item("dependsOn", slices.Index(a.DependsOn, d.Name)), "%s -> %s is a cycle; remove one of these dependencies",
				strings.Join(path[start:], " -> "), d.Name)
			continue
		}
		d.visit(path)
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
