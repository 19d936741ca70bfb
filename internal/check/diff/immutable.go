package diff

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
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
func (c *Change) judge(old, now tree.Placed) {
	reasons := strings.Join(rejections(old.Object, now.Object), "; ")
	// Force replaces an object, which does not help the claims that a chart makes.
	forced := now.Kind != "HelmRelease" && (now.Marked("force", "enabled") || now.Tier.Object.Body.Get("spec", "force") == true)
	switch {
	case reasons == "" || old.ID != now.ID:
	case now.Marked("ssa", "IfNotPresent") || now.Marked("ssa", "ignore") || now.Marked("reconcile", "disabled"):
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
func rejections(old, now *build.Object) []string {
	fields := immutable[now.Type()]
	if old.Body.Get("immutable") == true {
		fields = append(slices.Clone(fields), "immutable=", "data=", "binaryData=", "stringData=")
	}
	var reasons []string
	if now.Type() != "PersistentVolume" { // Its capacity is only a label.
		reasons = claimChanges("", old.Body.Get("spec"), now.Body.Get("spec"))
	}
	for _, field := range fields {
		field, fallback, hasDefault := strings.Cut(field, "=")
		value := func(o *build.Object) any {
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
	return reasons
}

var (
	// Charts and operators make claims from fields like these.
	volumeSize  = regexp.MustCompile(`(?i)(persist|storage|volume|pvc|claim).*size$|requests\.storage$`)
	volumeClass = regexp.MustCompile(`(?i)^spec\.values\..*storageClass(Name)?$`)
)

// claimChanges finds the volumes that shrink, and those of a chart that change class, at any depth.
func claimChanges(path string, old, now any) (reasons []string) {
	switch old := old.(type) {
	case map[string]any:
		now, _ := now.(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(old)) {
			reasons = append(reasons, claimChanges(path+"."+key, old[key], now[key])...)
		}
	case []any:
		// Items cannot be paired once the list has grown or shrunk.
		if now, _ := now.([]any); len(now) == len(old) {
			for i := range old {
				reasons = append(reasons, claimChanges(fmt.Sprintf("%s[%d]", path, i), old[i], now[i])...)
			}
		}
	default:
		switch field := "spec" + path; {
		case now == nil || old == now:
		case volumeSize.MatchString(field) && build.Quantity(now) > 0 && build.Quantity(now) < build.Quantity(old):
			reasons = append(reasons, fmt.Sprintf("a volume cannot shrink, and %s goes from %v to %v", field, old, now))
		case volumeClass.MatchString(field) && old != "" && old != nil:
			reasons = append(reasons, fmt.Sprintf("a volume's class is immutable, and %s goes from %v to %v", field, old, now))
		}
	}
	return reasons
}
