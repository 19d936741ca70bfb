package fit

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
)

// scratchOverhead is what CDI adds to a disk's size for the file system of its scratch space.
const scratchOverhead = 1.06

// volume is a number of like claims.
type volume struct {
	name, namespace, class string
	count                  int
	size                   float64
	imported, backedUp     bool
}

// volumes lists the claims that the stack keeps, largest first.
func (c *stack) volumes() (all []volume) {
	add := func(o tree.Placed, count int, claim build.Fields) {
		spec := claim.Map("spec")
		v := volume{name: o.String(), namespace: o.Namespace, count: count, imported: spec.Get("source", "http") != nil || spec.Get("source", "registry") != nil}
		v.backedUp = !claim.On("metadata", "labels", "velero.io/exclude-from-backup")
		for _, key := range []string{"storage", "pvc"} { // A DataVolume holds its claim under one of these.
			if inner := spec.Map(key); inner != nil {
				spec = inner
			}
		}
		v.class = cmp.Or(spec.Text("storageClassName"), spec.Text("storageClass"))
		v.size = cmp.Or(build.Quantity(spec.Get("resources", "requests", "storage")), build.Quantity(spec.Get("size")))
		// A claim that names its volume, or no class at all, is not provisioned.
		if v.size > 0 && v.count > 0 && spec.Text("volumeName") == "" && spec.Get("storageClassName") != "" {
			all = append(all, v)
		}
	}
	for _, o := range c.objects {
		switch spec := o.Body.Map("spec"); o.Type() {
		case "PersistentVolumeClaim", "cdi.kubevirt.io/DataVolume", "postgresql.cnpg.io/Cluster":
			add(o, count(spec, "instances"), o.Body)
		case "apps/StatefulSet", "kubevirt.io/VirtualMachine":
			for _, claim := range append(spec.Items("volumeClaimTemplates"), spec.Items("dataVolumeTemplates")...) {
				add(o, count(spec, "replicas"), claim)
			}
		}
	}
	for _, r := range c.releases {
		eachPart(r.Values, nil, func(_ []string, part build.Fields) {
			replicas := count(part, "replicas", "replicaCount")
			for _, key := range []string{"storageSpec", "storage"} {
				add(r.Placed, replicas, part.Map(key, "volumeClaimTemplate"))
			}
			if p := part.Map("persistence"); p.Get("enabled") != false && p.Text("existingClaim") == "" {
				add(r.Placed, replicas, build.Fields{"spec": map[string]any(p)})
			}
		})
	}
	slices.SortStableFunc(all, func(a, b volume) int { return cmp.Compare(b.size, a.size) })
	return all
}

// temporary returns the volumes that come and go: the largest scratch space, and the largest clone of each class.
// Each must fit beside the lasting ones. They need not fit together, since one can wait for another.
func (c *stack) temporary(largestFirst []volume) (all []volume) {
	if cdi := c.ofType("cdi.kubevirt.io/CDI"); len(cdi) > 0 {
		if i := slices.IndexFunc(largestFirst, func(v volume) bool { return v.imported }); i >= 0 {
			v := largestFirst[i]
			all = append(all, volume{
				name: "the scratch space that imports " + v.name, count: 1, size: v.size * scratchOverhead,
				class: cmp.Or(cdi[0].Body.Text("spec", "config", "scratchSpaceStorageClass"), v.class),
			})
		}
	}
	velero := c.values("velero")
	if velero == nil {
		return all
	}
	var agent struct {
		BackupPVC map[string]struct{ StorageClass string }
	}
	_ = json.Unmarshal([]byte(velero.Text("configMaps", "node-agent", "data", "config.json")), &agent) // Without it, a clone has its source's class.
	skipped, cloned := velero.Strings("schedules", "nightly", "template", "excludedNamespaces"), map[string]bool{}
	for _, v := range largestFirst {
		class := cmp.Or(agent.BackupPVC[cmp.Or(v.class, c.defaultClass())].StorageClass, v.class)
		if v.backedUp && !slices.Contains(skipped, v.namespace) && !cloned[class] {
			cloned[class], all = true, append(all, volume{name: "the clone that backs up " + v.name, count: 1, size: v.size, class: class})
		}
	}
	return all
}

// values returns those of the release of a chart, or nil.
func (c *stack) values(chart string) build.Fields {
	if i := slices.IndexFunc(c.releases, func(r *tree.Release) bool { return r.Chart == chart }); i >= 0 {
		return c.releases[i].Values
	}
	return nil
}

const storageClassType = "storage.k8s.io/StorageClass"

func (c *stack) defaultClass() string {
	for _, o := range c.ofType(storageClassType) {
		if o.Body.On("metadata", "annotations", "storageclass.kubernetes.io/is-default-class") {
			return o.Name
		}
	}
	return ""
}

// class is a storage class of Longhorn's.
type class struct {
	replicas int
	diskTag  string
}

// classes returns them by name. The default one is also under "".
func (c *stack) classes() map[string]class {
	all := map[string]class{}
	for _, o := range c.ofType(storageClassType) {
		if o.Body.Text("provisioner") == "driver.longhorn.io" {
			replicas, _ := o.Body.Int("parameters", "numberOfReplicas")
			all[o.Name] = class{cmp.Or(replicas, 3), strings.TrimSpace(o.Body.Text("parameters", "diskSelector"))}
		}
	}
	if fallback, ok := all[c.defaultClass()]; ok {
		all[""] = fallback
	}
	return all
}
