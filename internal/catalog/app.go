package catalog

import (
	"slices"
	"strconv"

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

// runsIn reports whether the app is meant for the stack, and the stack has all that it needs.
func (a *app) runsIn(s *settings.Settings) bool {
	for _, p := range parts {
		if a.needs[p.name] && !p.presentIn(s) {
			return false
		}
	}
	return a.meantFor(s.Stack)
}

// needLabels mark the app's objects for the components and the patch that leave it out.
func (a *app) needLabels() labels {
	marks := labels{}
	for _, p := range parts {
		if a.needs[p.name] {
			marks[p.label()] = "true"
		}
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
