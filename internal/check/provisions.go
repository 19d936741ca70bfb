package check

import (
	"cmp"
	"slices"
	"strings"

	"coldstart/internal/finding"
	"coldstart/internal/render"
)

// useProvisions records the Secrets, StorageClasses and StorageProfiles that objects use.
func (p *proof) useProvisions() {
	var defaultClass []provider
	anywhere := map[string][]provider{}
	// diskClass is what a VM's disk gets when it names no class.
	var diskClass string
	for _, o := range p.defaultClasses() {
		defaultClass, diskClass = append(defaultClass, p.objects[o.Ref()]...), o.Name
	}
	for _, o := range p.Objects {
		if o.Body.Text("metadata", "annotations", "storageclass.kubevirt.io/is-default-virt-class") == "true" {
			diskClass = o.Name
		}
		if o.Type() == "Secret" {
			anywhere[o.Name] = append(anywhere[o.Name], p.objects[o.Ref()]...)
		}
		if o.Kind == "Certificate" {
			ref := render.Ref{Kind: "Secret", Namespace: o.Namespace, Name: o.Body.Text("spec", "secretName")}
			anywhere[ref.Name] = append(anywhere[ref.Name], p.objects[ref]...)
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
			ref := render.Ref{Kind: "Secret", Namespace: o.Namespace, Name: name}
			if o.Namespace == "" && len(anywhere[name]) > 0 {
				// A cluster-scoped object's Secret lives wherever its controller does.
				p.use(use{rule: finding.SecretOrder, at: running, users: []*render.Object{o}, what: ref.String(), providers: anywhere[name]})
				continue
			}
			p.require(finding.SecretOrder, running, o, ref)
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
