package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"coldstart/internal/finding"
	"coldstart/internal/render"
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
	patched := func(patches []render.Fields) {
		for _, patch := range patches {
			if target, err := regexp.Compile("^(" + patch.Text("target", "name") + ")$"); err == nil && (target.MatchString(name) || target.MatchString("")) {
				c.setup += patch.Text("patch")
			}
		}
	}
	for _, o := range p.OfType("apps/Deployment") {
		if o.Name == name {
			c.setup += fmt.Sprint(o.Spec().Get("template", "spec", "containers"))
			c.version = o.Labels()["app.kubernetes.io/version"]
		}
	}
	for _, spec := range p.fluxInstances() {
		c.version = spec.Text("distribution", "version")
		// A range is resolved among the versions that the operator's manifests hold.
		_, operator, _ := strings.Cut(spec.Text("distribution", "artifact"), "flux-operator-manifests:")
		if !majorMinor.MatchString(c.version) && older(operator, firstOperatorWithFlux29) {
			c.version = "2.8"
		}
		if spec.On("cluster", "multitenant") {
			c.setup += noCrossNamespace + " --no-remote-bases "
		}
		patched(spec.Items("kustomize", "patches"))
	}
	for _, tier := range p.Tiers {
		for _, url := range tier.RemoteBases() {
			if m := fluxManifests.FindStringSubmatch(url); m != nil {
				c.version = cmp.Or(c.version, m[1], p.Revision(tier))
				patched(tier.Object.Spec().Items("patches"))
			}
		}
	}
	for _, r := range p.ReleasesOf("flux2") {
		if r.Values.On("multitenancy", "enabled") {
			c.setup += noCrossNamespace + " "
		}
		c.setup += fmt.Sprint(r.Values.Get(strings.Replace(name, "-c", "C", 1)))
	}
	return c
}

// fluxInstances returns the specs of the Flux Operator's instances, from manifests and from its chart.
func (p *proof) fluxInstances() (specs []render.Fields) {
	for _, o := range p.OfType("fluxcd.controlplane.io/FluxInstance") {
		specs = append(specs, o.Spec())
	}
	for _, r := range p.ReleasesOf("flux-instance") {
		specs = append(specs, r.Values.Map("instance"))
	}
	return specs
}

const firstOperatorWithFlux29 = "0.53"

// fluxManifests matches the places from which Flux installs itself, with the version if the URL has one.
var fluxManifests = regexp.MustCompile(`fluxcd/(?:flux-manifests|flux2(?:\.git)?/+(?:manifests/install|releases/download))(?:.*?(v\d+\.\d+))?`)

var majorMinor = regexp.MustCompile(`^v?(\d+\.\d+)`)

// older reports whether a version, or a range such as 2.8.x, is certainly below a minor version.
func older(version, minor string) bool {
	m := majorMinor.FindStringSubmatch(version)
	return m != nil && semver.Compare("v"+m[1], "v"+minor) < 0
}

// lenient reports whether kustomize-controller takes an undefined variable for an empty one, as those before Flux 2.9 do by default.
func (c controller) lenient() bool {
	const gate = "StrictPostBuildSubstitutions"
	if strings.Contains(c.setup, gate) {
		return !c.on(gate)
	}
	return older(c.version, "2.9")
}

// checkBlocked reports the references that the controllers' flags forbid.
func (p *proof) checkBlocked() {
	across := func(user *render.Object, ref render.Ref, controller string) {
		if ref.Name != "" && ref.Namespace != user.Namespace && user.Namespace != "" && !render.Unresolved(ref.Namespace+user.Namespace) {
			p.report(finding.BlockedReference, finding.Error, user,
				"reads %s, but %s runs with %s, which blocks a cross-namespace reference; put a copy of the source in namespace %s", ref, controller, noCrossNamespace, user.Namespace).Cause = controller
		}
	}
	kustomize := p.controller("kustomize-controller")
	noCross, noRemote := kustomize.on(noCrossNamespace), kustomize.on("--no-remote-bases")
	for _, tier := range p.Tiers {
		if noCross {
			across(tier.Object, tier.Source(), "kustomize-controller")
		}
		if i := slices.IndexFunc(tier.Remotes, func(r render.Remote) bool { return r.Base && !r.Included && !render.ManifestURL.MatchString(r.URL) }); noRemote && i >= 0 && !tier.Implied {
			f := p.report(finding.BlockedReference, finding.Error, tier.Object,
				"includes %s, but kustomize-controller runs with --no-remote-bases; copy it into the repository", tier.Remotes[i].URL)
			f.File, f.Cause = tier.Remotes[i].File, "remote"
		}
	}
	if p.controller("helm-controller").on(noCrossNamespace) {
		for _, r := range p.releases {
			across(r.Object, r.Source, "helm-controller")
		}
	}
}
