package check

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"coldstart/internal/check/order"
	"coldstart/internal/finding"
	"coldstart/internal/render"
)

// require records that user fails without an object by the time of an event.
func (p *proof) require(rule finding.Rule, at order.Event, user *render.Object, ref render.Ref) {
	if !p.exists(ref) && !render.Unresolved(ref.String()) {
		p.use(use{rule: rule, at: at, users: []*render.Object{user}, what: ref.String(), object: ref, providers: p.objects[ref]})
	}
}

// refer records that one of Flux's objects names another. Flux waits for that by itself, so only a missing one or a loop is a fault.
func (p *proof) refer(at order.Event, user *render.Object, verb string, ref render.Ref) {
	if p.exists(ref) || p.Bootstrapped(ref) {
		return
	}
	u := use{rule: finding.DanglingDependency, at: at, users: []*render.Object{user}, what: ref.String(), object: ref, verb: verb, providers: p.objects[ref]}
	if maker := p.Find(ref); maker != nil {
		u.providers = p.objects[maker.Ref()]
	}
	p.use(u)
}

// useSources records what tiers and releases read before they can start.
func (p *proof) useSources() {
	for _, tier := range p.Tiers {
		start, ref := p.steps[tier].start, tier.Source()
		syncs := func(instance render.Fields) bool { return instance.Text("sync", "name") == ref.Name }
		// An entry whose root applies itself describes all of the bootstrap, so nothing need be assumed.
		if !p.Guessed(ref) || len(p.objects[ref]) > 0 || !p.Tiers[0].Implied || p.Known.Before.Complete {
			p.refer(start, tier.Object, "reads", ref)
		} else if !p.assumed[ref.String()] && !slices.ContainsFunc(p.fluxInstances(), syncs) && !isBootstrap(p.installerOf(use{object: ref})) {
			p.assumed[ref.String()] = true
			p.report(finding.UnreadSource, finding.Unknown, tier.Object,
				"reads %s, which is in no manifest and was taken for this repository; if it is, %s", ref, declare("before.sources"))
		}
		// Whatever created a root tier also gave it its variables. Those that are missing have a rule of their own.
		for _, from := range tier.Spec.PostBuild.SubstituteFrom {
			if ref := from.In(tier.Object.Namespace); len(tier.Parents) > 0 && !from.Optional && len(p.objects[ref]) > 0 {
				p.refer(start, tier.Object, "takes variables from", ref)
			}
		}
	}
	for _, r := range p.releases {
		if r.Source.Name != "" {
			p.refer(r.installed, r.Object, "reads", r.Source)
		}
		for _, from := range r.Spec.ValuesFrom {
			if !from.Optional {
				p.useValues(r, from.In(r.Namespace), cmp.Or(from.ValuesKey, "values.yaml"))
			}
		}
	}
	for _, o := range p.OfType("source.toolkit.fluxcd.io/GitRepository") {
		for _, ref := range render.Inputs(o) {
			if len(p.objects[ref]) == 0 {
				p.refer(p.steps[o.Tier].running, o, "includes", ref)
			}
		}
	}
}

func (p *proof) useValues(r *release, ref render.Ref, key string) {
	if p.strict() && ref.Kind == "Secret" {
		p.require(finding.SecretOrder, r.installed, r.Object, ref)
	} else {
		p.refer(r.installed, r.Object, "takes values from", ref)
	}
	holder := p.Find(ref)
	if holder == nil || p.exists(ref) || len(holder.Tier.Remotes) > 0 || render.Unresolved(key) {
		return
	}
	// An object without entries is filled by a controller, or has yet to be written.
	if keys := slices.Sorted(maps.Keys(holder.Data())); len(keys) > 0 && !slices.Contains(keys, key) {
		p.report(finding.DanglingDependency, finding.Error, r.Object,
			"takes values from the key %s of %s, which has only %s; set valuesKey, or rename the key", key, ref, finding.Some(keys)).Cause = ref.String() + key
	}
}

// useNamespaces records the Namespace that each object and each chart goes into.
func (p *proof) useNamespaces() {
	type key struct {
		at   order.Event
		name string
	}
	seen := map[key]bool{}
	require := func(at order.Event, user *render.Object, name string) {
		// In a stack each finding can be overridden alone.
		if k := (key{at, name}); p.strict() || !seen[k] {
			seen[k] = true
			p.require(finding.NamespaceOrder, at, user, namespace(name))
		}
	}
	for _, o := range p.Objects {
		switch {
		case o.Skipped():
		case p.lacksNamespace(o):
			p.report(finding.NamespaceOrder, finding.Error, o,
				"has no namespace, and Flux supplies none; set metadata.namespace, or the tier's targetNamespace").Cause = "none in " + o.Tier.Name()
		// kustomize gives a namespace to every kind that it does not know, and a cluster-scoped one ignores it.
		case o.Namespace != "" && (p.strict() || p.Scope(o) == render.Namespaced):
			require(p.stage(o), o, o.Namespace)
		}
	}
	for _, r := range p.releases {
		makesTarget := r.Spec.Install.CreateNamespace || r.read != nil && slices.Contains(r.read.Objects, namespace(r.Target))
		if r.Target != r.Namespace && r.Spec.KubeConfig == nil && !makesTarget {
			require(r.installed, r.Object, r.Target)
		}
		if storage := r.Spec.StorageNamespace; storage != "" && storage != r.Namespace && storage != r.Target && r.Spec.KubeConfig == nil {
			require(r.installed, r.Object, storage)
		}
	}
}

func namespace(name string) render.Ref { return render.Ref{Kind: "Namespace", Name: name} }

// lacksNamespace reports whether Flux would refuse an object for naming no namespace.
// What applies an entry that no Kustomization describes may well supply one.
func (p *proof) lacksNamespace(o *render.Object) bool {
	return o.Namespace == "" && (!o.Tier.Implied || p.strict()) && p.Scope(o) == render.Namespaced
}

// useProvisions records the Secrets, StorageClasses and StorageProfiles that objects use.
func (p *proof) useProvisions() {
	var defaultClass []provider
	// diskClass is what a VM's disk gets when it names no class.
	var diskClass string
	for _, o := range p.defaultClasses() {
		defaultClass, diskClass = append(defaultClass, p.objects[o.Ref()]...), o.Name
	}
	for _, o := range p.OfType(storageClassType) {
		if o.Body.On("metadata", "annotations", "storageclass.kubevirt.io/is-default-virt-class") {
			diskClass = o.Name
		}
	}
	for _, o := range p.Objects {
		// These describe other objects, and use nothing themselves.
		if o.IsCRD() || strings.HasSuffix(o.Group, "kyverno.io") || o.Type() == "ConfigMap" || o.Type() == "Secret" ||
			o.Type() == "PersistentVolume" || o.Type() == render.HelmReleaseType || o.Type() == render.KustomizationType {
			continue
		}
		running := p.steps[o.Tier].running
		for _, name := range secretsIn(o.Body, false) {
			p.require(finding.SecretOrder, running, o, render.Ref{Kind: "Secret", Namespace: o.Namespace, Name: name})
		}
		for _, name := range classesIn(o.Body) {
			p.require(finding.StorageClassOrder, running, o, render.Ref{Kind: "StorageClass", Name: name})
		}
		if o.Type() == "PersistentVolumeClaim" && o.Body.Get("spec", "storageClassName") == nil && len(defaultClass) > 0 {
			p.use(use{rule: finding.StorageClassOrder, at: running, users: []*render.Object{o}, what: "the default StorageClass", providers: defaultClass})
		}
		p.useProfiles(o, diskClass)
	}
	for _, r := range p.releases {
		for _, name := range secretsIn(r.Values, true) {
			p.require(finding.SecretOrder, r.ready, r.Object, render.Ref{Kind: "Secret", Namespace: r.Target, Name: name})
		}
		for _, name := range classesIn(r.Values) {
			p.require(finding.StorageClassOrder, r.ready, r.Object, render.Ref{Kind: "StorageClass", Name: name})
		}
	}
}

// useProfiles orders a disk after the StorageProfile of its class. CDI fixes a
// disk's access and volume modes when it is made, from whatever profile it has then.
func (p *proof) useProfiles(o *render.Object, defaultClass string) {
	disks := o.Spec().Items("dataVolumeTemplates")
	if o.Type() == "cdi.kubevirt.io/DataVolume" {
		disks = append(disks, o.Body)
	}
	for _, disk := range disks {
		if disk.Map("spec", "storage") == nil {
			continue
		}
		class := cmp.Or(disk.Text("spec", "storage", "storageClassName"), defaultClass)
		ref := render.Ref{Kind: "StorageProfile", Name: class}
		if len(p.objects[ref]) > 0 {
			p.require(finding.StorageProfileOrder, p.stage(o), o, ref)
		} else if !p.excused(use{object: ref, users: []*render.Object{o}}) {
			p.report(finding.StorageProfileOrder, finding.Warning, o,
				"has a disk on class %q, which has no StorageProfile, so CDI guesses its access and volume modes; write one in an earlier tier", class)
		}
	}
}

// secretsIn lists the Secrets that a manifest or a chart's values cannot do without.
func secretsIn(body render.Fields, values bool) []string {
	var names []string
	body.Walk(func(keys []string, value any) {
		key := keys[len(keys)-1]
		switch value := value.(type) {
		case string:
			inChart := key == "existingSecret" || key == "envFromSecret" || key == "backupTargetCredentialSecret"
			inObject := key == "secret" || key == "tlsSecret" || key == "secretName" && slices.Contains(keys, "ca")
			if values && inChart || !values && inObject {
				names = append(names, value)
			}
		case map[string]any:
			ref := render.Fields(value)
			switch {
			// cert-manager writes this one.
			case ref.Get("optional") == true || key == "privateKeySecretRef" || ref.Text("namespace") != "":
			case key == "secret" && ref.Text("secretName") != "":
				names = append(names, ref.Text("secretName"))
			case key == "secretRef" || key == "secretKeyRef":
				names = append(names, ref.Text("name"))
			case !values && (key == "secret" || key == "certificateRefs" || key == "imagePullSecrets" ||
				strings.HasSuffix(key, "SecretRef") || strings.HasSuffix(key, "Secret")):
				names = append(names, ref.Text("name"))
			}
		}
	})
	return distinct(names)
}

// classesIn lists the StorageClasses that a manifest or a chart's values name.
func classesIn(body render.Fields) []string {
	var names []string
	body.Walk(func(keys []string, value any) {
		// In charts, "-" asks for no class at all.
		if name, _ := value.(string); name != "-" && (keys[len(keys)-1] == "storageClassName" || keys[len(keys)-1] == "storageClass") {
			names = append(names, name)
		}
	})
	return distinct(names)
}

// distinct drops repeats, blanks, and names that a chart's templates fill in.
func distinct(names []string) []string {
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" || strings.Contains(name, "{{") })
}

func (p *proof) defaultClasses() []*render.Object {
	return slices.DeleteFunc(p.OfType(storageClassType), func(o *render.Object) bool {
		annotations := o.Body.Map("metadata", "annotations")
		return !annotations.On("storageclass.kubernetes.io/is-default-class") && !annotations.On("storageclass.beta.kubernetes.io/is-default-class")
	})
}

// checkDefaultClass wants exactly one default class, counting the one that Longhorn makes unless told not to.
func (p *proof) checkDefaultClass() {
	classes, fromChart := p.defaultClasses(), false
	for _, r := range p.ReleasesOf("longhorn") {
		if r.Values.Get("persistence", "createStorageClass") == false {
			continue
		}
		isDefault := r.Values.Get("persistence", "defaultClass") != false
		if fromChart = fromChart || isDefault; p.Find(render.Ref{Kind: "StorageClass", Name: "longhorn"}) != nil || isDefault && len(classes) > 0 {
			p.report(finding.StorageClassOrder, finding.Error, r.Object,
				"makes its own StorageClass longhorn, which replaces ours or is a second default; set persistence.createStorageClass: false")
		}
	}
	broken := slices.ContainsFunc(p.Tiers, func(tier *render.Tier) bool { return tier.Failure != nil })
	for _, o := range p.OfType("PersistentVolumeClaim") {
		if len(classes) == 0 && !fromChart && !broken && o.Body.Get("spec", "storageClassName") == nil && o.Body.Get("spec", "volumeName") == nil {
			p.report(finding.StorageClassOrder, finding.Error, o, "names no class and none is the default, so it is never bound; mark one StorageClass as the default").Cause = "no default"
		}
	}
	for _, class := range classes {
		if class.Name != classes[0].Name {
			p.report(finding.StorageClassOrder, finding.Error, class,
				"is a default class, as is %s, so a claim gets whichever was made last; keep one default", classes[0].ID)
		}
	}
}

const storageClassType = "storage.k8s.io/StorageClass"
