package rules

import (
	"cmp"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

// useProvisions records the Secrets, StorageClasses and StorageProfiles that objects use.
func (p *proof) useProvisions() {
	var defaultClass []provider
	anywhere := map[string][]provider{}
	// diskClass is what a VM's disk gets when it names no class.
	var diskClass string
	for _, o := range p.defaultClasses() {
		defaultClass, diskClass = append(defaultClass, p.objects[refOf(o.Object)]...), o.Name
	}
	p.each(func(o tree.Placed) {
		if o.Body.Text("metadata", "annotations", "storageclass.kubevirt.io/is-default-virt-class") == "true" {
			diskClass = o.Name
		}
		if o.Type() == "Secret" {
			anywhere[o.Name] = append(anywhere[o.Name], p.objects[refOf(o.Object)]...)
		}
		if o.Kind == "Certificate" {
			ref := tree.Ref{Kind: "Secret", Namespace: o.Namespace, Name: o.Body.Text("spec", "secretName")}
			anywhere[ref.Name] = append(anywhere[ref.Name], p.objects[ref]...)
		}
	})
	p.each(func(o tree.Placed) {
		// These describe other objects, and use nothing themselves.
		if o.IsCRD() || strings.HasSuffix(o.Group, "kyverno.io") || o.Type() == "ConfigMap" || o.Type() == "Secret" ||
			o.Type() == "PersistentVolume" || o.Type() == tree.HelmReleaseType || o.Type() == tree.KustomizationType {
			return
		}
		running := p.steps[o.Tier].running
		for _, name := range secretsIn(o.Body, false) {
			ref := tree.Ref{Kind: "Secret", Namespace: o.Namespace, Name: name}
			if o.Namespace == "" && len(anywhere[name]) > 0 {
				// A cluster-scoped object's Secret lives wherever its controller does.
				p.use(use{rule: finding.SecretOrder, at: running, users: []tree.Placed{o}, what: ref.String(), providers: anywhere[name]})
				continue
			}
			p.require(finding.SecretOrder, running, o, ref)
		}
		for _, name := range classesIn(o.Body) {
			p.require(finding.StorageClassOrder, running, o, tree.Ref{Kind: "StorageClass", Name: name})
		}
		if o.Type() == "PersistentVolumeClaim" && o.Body.Get("spec", "storageClassName") == nil && len(defaultClass) > 0 {
			p.use(use{rule: finding.StorageClassOrder, at: running, users: []tree.Placed{o}, what: "the default StorageClass", providers: defaultClass})
		}
		p.useProfiles(o, diskClass)
	})
	for _, r := range p.releases {
		for _, from := range r.Spec.ValuesFrom {
			if from.Kind == "Secret" && !from.Optional {
				p.require(finding.SecretOrder, r.installed, r.Placed, from.In(r.Namespace))
			}
		}
		for _, name := range secretsIn(r.Values, true) {
			p.require(finding.SecretOrder, r.ready, r.Placed, tree.Ref{Kind: "Secret", Namespace: r.Target, Name: name})
		}
		for _, name := range classesIn(r.Values) {
			p.require(finding.StorageClassOrder, r.ready, r.Placed, tree.Ref{Kind: "StorageClass", Name: name})
		}
	}
}

// useProfiles orders a disk after the StorageProfile of its class. CDI fixes a
// disk's access and volume modes when it is made, from whatever profile it has then.
func (p *proof) useProfiles(o tree.Placed, defaultClass string) {
	var disks []build.Fields
	switch o.Type() {
	case "cdi.kubevirt.io/DataVolume":
		disks = []build.Fields{o.Body}
	case "kubevirt.io/VirtualMachine":
		disks = o.Body.Items("spec", "dataVolumeTemplates")
	}
	for _, disk := range disks {
		if disk.Map("spec", "storage") == nil {
			continue
		}
		class := cmp.Or(disk.Text("spec", "storage", "storageClassName"), defaultClass)
		ref := tree.Ref{Kind: "StorageProfile", Name: class}
		if providers := p.objects[ref]; len(providers) > 0 {
			p.use(use{rule: finding.StorageProfileOrder, at: p.stage(o), users: []tree.Placed{o}, what: ref.String(), providers: providers})
		} else if !p.excused(o, ref) {
			p.report(finding.StorageProfileOrder, finding.Warning, o,
				"%s has a disk on class %q, which has no StorageProfile, so CDI guesses its access and volume modes; write one in an earlier tier", describe(o), class)
		}
	}
}

// secretsIn lists the Secrets that a manifest or a chart's values cannot do without.
func secretsIn(body build.Fields, values bool) []string {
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
			ref := build.Fields(value)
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
func classesIn(body build.Fields) []string {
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

func (p *proof) defaultClasses() (classes []tree.Placed) {
	p.each(func(o tree.Placed) {
		annotations := o.Body.Map("metadata", "annotations")
		if o.Kind == "StorageClass" && (annotations.On("storageclass.kubernetes.io/is-default-class") || annotations.On("storageclass.beta.kubernetes.io/is-default-class")) {
			classes = append(classes, o)
		}
	})
	return classes
}

// checkDefaultClass wants exactly one default class, counting the one that Longhorn makes unless told not to.
func (p *proof) checkDefaultClass() {
	classes, fromChart := p.defaultClasses(), false
	for _, r := range p.releases {
		if r.Chart != "longhorn" || r.Values.Get("persistence", "createStorageClass") == false {
			continue
		}
		isDefault := r.Values.Get("persistence", "defaultClass") != false
		if fromChart = fromChart || isDefault; len(p.Find(tree.Ref{Kind: "StorageClass", Name: "longhorn"})) > 0 || isDefault && len(classes) > 0 {
			p.report(finding.StorageClassOrder, finding.Error, r.Placed,
				"%s makes its own StorageClass longhorn, which replaces ours or is a second default; set persistence.createStorageClass: false", describe(r.Placed))
		}
	}
	p.each(func(o tree.Placed) {
		if len(classes) == 0 && !fromChart && len(p.absent.lost) == 0 && o.Type() == "PersistentVolumeClaim" && o.Body.Get("spec", "storageClassName") == nil && o.Body.Get("spec", "volumeName") == nil {
			p.report(finding.StorageClassOrder, finding.Error, o, "%s names no class and none is the default, so it is never bound; mark one StorageClass as the default", describe(o)).Cause = "no default"
		}
	})
	for _, class := range classes {
		if class.Name != classes[0].Name {
			p.report(finding.StorageClassOrder, finding.Error, class,
				"%s is a default class, as is %s, so a claim gets whichever was made last; keep one default", describe(class), classes[0].ID)
		}
	}
}
