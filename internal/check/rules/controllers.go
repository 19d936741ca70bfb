package rules

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

// controller is how the repository sets up one of Flux's controllers.
type controller struct {
	// setup is the text of its arguments, or of the patches that change them.
	setup   string
	version string
}

// on reports whether a boolean flag is set. The last mention counts.
func (c controller) on(flag string) bool {
	i := strings.LastIndex(c.setup, flag)
	return i >= 0 && !strings.HasPrefix(c.setup[i+len(flag):], "=false")
}

const noCrossNamespace = "--no-cross-namespace-refs"

// controller reads one's setup from its Deployment, from a FluxInstance, from the tier that installs Flux's own manifests, or from the values of Flux's charts.
func (p *proof) controller(name string) (c controller) {
	patched := func(patches []build.Fields) {
		for _, patch := range patches {
			if target, err := regexp.Compile("^(" + patch.Text("target", "name") + ")$"); err == nil && (target.MatchString(name) || target.MatchString("")) {
				c.setup += patch.Text("patch")
			}
		}
	}
	instance := func(spec build.Fields) {
		c.version = spec.Text("distribution", "version")
		// A range is resolved among the versions that the operator's manifests hold.
		operator := minorOf(operatorMinor, spec.Text("distribution", "artifact"))
		if minorOf(fluxMinor, c.version) < 0 && operator >= 0 && operator < firstOperatorWithFlux29 {
			c.version = "2.8"
		}
		if spec.On("cluster", "multitenant") {
			c.setup += noCrossNamespace + " --no-remote-bases "
		}
		patched(spec.Items("kustomize", "patches"))
	}
	text := func(value any) string {
		data, _ := json.Marshal(value) // It came from JSON.
		return string(data)
	}
	p.each(func(o tree.Placed) {
		switch {
		case o.Kind == "Deployment" && o.Name == name:
			c.setup, c.version = c.setup+text(o.Body.Get("spec", "template", "spec", "containers")), o.Body.Text("metadata", "labels", "app.kubernetes.io/version")
		case o.Kind == "FluxInstance":
			instance(o.Body.Map("spec"))
		}
	})
	for _, tier := range p.Tiers {
		for _, url := range remoteBases(tier) {
			if m := fluxManifests.FindStringSubmatch(url); m != nil {
				c.version = cmp.Or(c.version, m[1], p.Revision(tier))
				patched(tier.Object.Body.Items("spec", "patches"))
			}
		}
	}
	for _, r := range p.releases {
		switch r.Chart {
		case "flux-instance":
			instance(r.Values.Map("instance"))
		case "flux2":
			if r.Values.On("multitenancy", "enabled") {
				c.setup += noCrossNamespace + " "
			}
			c.setup += text(r.Values.Get(strings.Replace(name, "-c", "C", 1)))
		}
	}
	return c
}

const firstOperatorWithFlux29 = 53

var (
	fluxMinor     = regexp.MustCompile(`^v?2\.(\d+)`)
	operatorMinor = regexp.MustCompile(`flux-operator-manifests:v0\.(\d+)`)
	// fluxManifests matches the places from which Flux installs itself, with the version if the URL has one.
	fluxManifests = regexp.MustCompile(`fluxcd/(?:flux-manifests|flux2(?:\.git)?/+(?:manifests/install|releases/download))(?:.*?(v\d+\.\d+))?`)
)

// minorOf returns the number that pattern finds in text, or -1.
func minorOf(pattern *regexp.Regexp, text string) int {
	m := pattern.FindStringSubmatch(text)
	if m == nil {
		return -1
	}
	minor, _ := strconv.Atoi(m[1]) // The pattern takes only digits.
	return minor
}

// lenient reports whether kustomize-controller takes an undefined variable for an empty one, as those before Flux 2.9 do by default.
func (c controller) lenient() bool {
	const gate = "StrictPostBuildSubstitutions"
	if strings.Contains(c.setup, gate) {
		return !c.on(gate)
	}
	minor := minorOf(fluxMinor, c.version)
	return minor >= 0 && minor < 9 || strings.HasPrefix(c.version, "v0.")
}

// startedByOperator reports whether the Flux Operator is what starts Flux, and so precedes it.
func (p *proof) startedByOperator() bool {
	var instance, manifests bool
	p.each(func(o tree.Placed) {
		instance = instance || o.Kind == "FluxInstance" && (o.Tier.Implied || o.Body.Get("spec", "sync") != nil)
		manifests = manifests || o.Kind == "Deployment" && o.Name == "kustomize-controller"
	})
	return !manifests && (instance || slices.ContainsFunc(p.releases, func(r *release) bool {
		return r.Chart == "flux-instance" && r.Values.Get("instance", "sync") != nil
	}))
}

// checkBlocked reports the references that the controllers' flags forbid.
func (p *proof) checkBlocked() {
	across := func(user tree.Placed, ref tree.Ref, controller string) {
		if ref.Name != "" && ref.Namespace != user.Namespace && user.Namespace != "" && !build.Unresolved(ref.Namespace+user.Namespace) {
			p.report(finding.BlockedReference, finding.Error, user,
				"%s reads %s, but %s runs with %s, which blocks a cross-namespace reference; put a copy of the source in namespace %s",
				describe(user), ref, controller, noCrossNamespace, user.Namespace).Cause = controller
		}
	}
	kustomize := p.controller("kustomize-controller")
	noCross, noRemote := kustomize.on(noCrossNamespace), kustomize.on("--no-remote-bases")
	for _, tier := range p.Tiers {
		if noCross {
			across(itself(tier), tier.Source(), "kustomize-controller")
		}
		if i := slices.IndexFunc(tier.Remotes, func(r build.Remote) bool { return r.Base && !r.Included && !manifestURL.MatchString(r.URL) }); noRemote && i >= 0 && !tier.Implied {
			p.reportIn(tier.Remotes[i].File, finding.BlockedReference, finding.Error, itself(tier),
				"tier %q includes %s, but kustomize-controller runs with --no-remote-bases; copy it into the repository", tier.Name(), tier.Remotes[i].URL).Cause = "remote"
		}
	}
	if p.controller("helm-controller").on(noCrossNamespace) {
		for _, r := range p.releases {
			across(r.Placed, r.Source, "helm-controller")
		}
	}
}

// manifestURL matches a single file, which kustomize downloads without cloning anything.
var manifestURL = regexp.MustCompile(`^https?://.*\.(ya?ml|json)(\?.*)?$`)

// variablesInjected names a webhook or policy that may give tiers their variables in the cluster, or returns "".
func (p *proof) variablesInjected() (by string) {
	p.each(func(o tree.Placed) {
		switch {
		case o.Kind == "MutatingWebhookConfiguration" && o.Body.Contains("kustomizations"),
			(strings.HasSuffix(o.Group, "kyverno.io") || o.Kind == "MutatingAdmissionPolicy") && o.Body.Contains("postBuild"),
			o.Type() == tree.HelmReleaseType && strings.Contains(o.Name, "kustomize-mutating-webhook"):
			by = o.String()
		}
	})
	return by
}
