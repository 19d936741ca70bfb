package diff

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/render"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

// immutable lists the fields that the API server lets no update change. A field that
// was left out is compared by its default, after the =, and otherwise not at all.
var immutable = map[string][]string{
	"PersistentVolumeClaim": {"spec.accessModes", "spec.storageClassName", "spec.volumeMode=Filesystem", "spec.volumeName", "spec.selector=", "spec.dataSource", "spec.dataSourceRef"},
	"PersistentVolume":      {"spec.nfs=", "spec.csi.driver=", "spec.csi.volumeHandle=", "spec.hostPath=", "spec.local=", "spec.volumeMode=Filesystem", "spec.nodeAffinity"},
	"Service":               {"spec.clusterIP=assigned", "spec.loadBalancerClass"},
	"Secret":                {"type=Opaque"},
	"Pod":                   {"spec.volumes=", "spec.nodeSelector=", "spec.restartPolicy=Always"},
	"apps/Deployment":       {"spec.selector"},
	"apps/DaemonSet":        {"spec.selector"},
	"apps/ReplicaSet":       {"spec.selector"},
	"apps/StatefulSet":      {"spec.selector", "spec.serviceName=", "spec.podManagementPolicy=OrderedReady", "spec.volumeClaimTemplates="},
	"batch/Job":             {"spec.template", "spec.selector", "spec.completionMode=NonIndexed"},

	"apiextensions.k8s.io/CustomResourceDefinition": {"spec.scope", "spec.names.kind"},
	"cdi.kubevirt.io/DataVolume":                    {"spec"},
	"discovery.k8s.io/EndpointSlice":                {"addressType"},
	"gateway.networking.k8s.io/GatewayClass":        {"spec.controllerName"},
	"networking.k8s.io/IngressClass":                {"spec.controller"},
	"rbac.authorization.k8s.io/ClusterRoleBinding":  {"roleRef.kind", "roleRef.name"},
	"rbac.authorization.k8s.io/RoleBinding":         {"roleRef.kind", "roleRef.name"},
	"scheduling.k8s.io/PriorityClass":               {"value"},
	"storage.k8s.io/StorageClass":                   {"provisioner", "parameters=", "reclaimPolicy=Delete", "volumeBindingMode=Immediate"},
}

// judge notes what Flux does with an edit that the cluster does not allow.
func (c *Change) judge(old, now *render.Object) {
	reasons := rejections(old, now)
	// Force replaces an object, which does not help the claims that a chart makes.
	forced := now.Kind != "HelmRelease" && (now.Marked("force", "enabled") || now.Tier.Object.Body.Get("spec", "force") == true)
	switch {
	case reasons == "" || old.ID != now.ID:
	case now.Marked("ssa", "IfNotPresent") || now.Skipped():
		c.Advice = "Flux does not update this object, so the edit has no effect on one that exists."
	case forced && stakes[now.Kind] != "":
		c.Action, c.Advice = Recreated, "Flux replaces it, because "+reasons+". "+stakes[now.Kind]
	case forced:
		c.Advice = "Flux replaces it, because " + reasons + "."
	default:
		c.Rejected = reasons + ". Undo the edit, or give the object a new name."
	}
}

// Rejections has a line for each change that the cluster will refuse.
func (r *Report) Rejections() (lines []string) {
	for _, c := range r.Changes {
		if c.Rejected != "" {
			lines = append(lines, fmt.Sprintf("%s (%s): %s", c.Object, c.Tier, c.Rejected))
		}
	}
	return lines
}

// rejections says why the cluster would refuse to turn old into now. It repeats no value but sizes and classes.
func rejections(old, now *render.Object) string {
	fields := immutable[now.Type()]
	if old.Body.Get("immutable") == true {
		fields = append(slices.Clone(fields), "immutable=", "data=", "binaryData=", "stringData=")
	}
	var reasons []string
	if now.Type() != "PersistentVolume" { // Its capacity is only a label.
		render.Differences("spec", old.Body.Get("spec"), now.Body.Get("spec"), func(field string, old, now any) any {
			switch {
			case old == nil || old == "" || now == nil:
			case volumeSize.MatchString(field) && render.Quantity(now) > 0 && render.Quantity(now) < render.Quantity(old):
				reasons = append(reasons, fmt.Sprintf("a volume cannot shrink, and %s goes from %v to %v", field, old, now))
			case volumeClass.MatchString(field):
				reasons = append(reasons, fmt.Sprintf("a volume's class is immutable, and %s goes from %v to %v", field, old, now))
			}
			return now
		})
	}
	for _, field := range fields {
		field, fallback, hasDefault := strings.Cut(field, "=")
		value := func(o *render.Object) any {
			if v := o.Body.Get(strings.Split(field, ".")...); v != nil {
				return v
			}
			return fallback
		}
		// SOPS writes other ciphertext for the same value.
		known := (hasDefault || value(old) != "") && (field == "type" || !old.Encrypted())
		if known && !reflect.DeepEqual(value(old), value(now)) {
			reasons = append(reasons, field+" is immutable")
		}
	}
	return strings.Join(reasons, "; ")
}

var (
	// Charts and operators make claims from fields like these.
	volumeSize  = regexp.MustCompile(`(?i)(persist|storage|volume|pvc|claim).*size$|requests\.storage$`)
	volumeClass = regexp.MustCompile(`(?i)^spec\.values\..*storageClass(Name)?$`)
)

// grantChanges compares the labels by which the policy host-access admits more in a namespace.
func grantChanges(before, after objects) (changes []string) {
	note := func(of, notOf *render.Object, verb string) {
		for label := range of.Labels() {
			device, isDevice := strings.CutPrefix(label, settings.DeviceDomain+"/")
			switch _, both := notOf.Labels()[label]; {
			case both:
			case isDevice:
				changes = append(changes, of.Name+verb+"the device "+device)
			case label == tiers.HostNetworkLabel:
				changes = append(changes, of.Name+verb+"the host network, where no network policy applies")
			}
		}
	}
	for id, now := range after {
		if old := cmp.Or(before[id], &render.Object{}); id.Type() == "Namespace" {
			note(now, old, " is granted ")
			note(old, now, " loses ")
		}
	}
	slices.Sort(changes)
	return changes
}

// CompareCharts adds what changes inside the chart of each release whose version or values change.
func (r *Report) CompareCharts(ctx context.Context, chart Renderer) {
	for _, old := range r.base.Releases {
		i := slices.IndexFunc(r.head.Releases, func(now *render.Release) bool { return now.ID == old.ID })
		if i < 0 || old.Inputs() == r.head.Releases[i].Inputs() {
			continue
		}
		was, errBefore := chart.steadily(ctx, r.base, old)
		is, err := chart.steadily(ctx, r.head, r.head.Releases[i])
		if err = cmp.Or(errBefore, err); err != nil {
			r.Unknown = append(r.Unknown, fmt.Sprintf("the chart of %s was not compared: %s", old.ID, err))
			continue
		}
		// Helm never deletes a hook with its release.
		maps.DeleteFunc(was, func(id render.ID, o *render.Object) bool { return isHook(o) && is[id] == nil })
		for _, c := range changes(was, is, upgrade) {
			c.Tier = "the chart of " + old.Key()
			r.Changes = append(r.Changes, c)
		}
	}
	slices.SortStableFunc(r.Changes, func(a, b Change) int { return cmp.Compare(a.Action, b.Action) })
}

func isHook(o *render.Object) bool {
	return o.Body.Text("metadata", "annotations", "helm.sh/hook") != ""
}

// upgrade says what Helm does with one of a chart's objects.
func upgrade(old, now *render.Object) Change {
	switch {
	case old == nil:
		return Change{Action: Added}
	// Helm makes a hook anew, and does not update it.
	case now != nil && (isHook(now) || rejections(old, now) == ""):
		return Change{Action: Changed}
	case now != nil:
		return Change{Action: Changed, Rejected: rejections(old, now) + ". Keep it with the chart's values, or follow the chart's upgrade notes."}
	// It never deletes what it took from a chart's crds folder.
	case old.Body.Text("metadata", "annotations", "helm.sh/resource-policy") == "keep" || strings.Contains(old.File, "/crds/") && !strings.Contains(old.File, "/templates/"):
		return Change{Action: Abandoned}
	}
	return Change{Action: Pruned}
}

// steadily renders a release twice, and blanks what differs, such as a generated certificate.
// It also drops the labels that repeat the chart's version on every object.
func (chart Renderer) steadily(ctx context.Context, t *render.Tree, release *render.Release) (objects, error) {
	first, errFirst := chart(ctx, t, release)
	second, err := chart(ctx, t, release)
	all := objects{}
	for _, o := range slices.Concat(first, second) {
		for _, label := range []string{"helm.sh/chart", "chart", "app.kubernetes.io/version"} {
			delete(o.Body.Map("metadata", "labels"), label)
		}
		if earlier := all[o.ID]; earlier != nil {
			o.Body = render.Differences("", map[string]any(earlier.Body), map[string]any(o.Body), func(string, any, any) any { return "(generated)" }).(map[string]any)
		}
		all[o.ID] = o
	}
	return all, cmp.Or(errFirst, err)
}

// Renderer returns the objects that a release's chart installs.
type Renderer func(context.Context, *render.Tree, *render.Release) ([]*render.Object, error)
