//go:build linux

package drills

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/harness"
)

// inventory is what taking a new release must keep, and what it must change.
type inventory struct {
	// machines are those of the stack's nodes, by name.
	machines map[string]machineRun
	// objects map each claim, secret and the like to a fingerprint.
	objects map[string]string
	// ciliumSpec is the generation of Flux's HelmRelease, and ciliumRevision is Helm's newest record.
	ciliumSpec     int64
	ciliumRevision string

	physicalDrives int
	releaseInState bool
	dnsReplicas    int32
	// unreserved are the nodes that offer all their memory to pods.
	unreserved []string
}

// machineRun tells one VM from its replacement, and one run of k3s from the next.
type machineRun struct {
	incarnation, boots int
	k3sProcess         string
}

func takeInventory(ctx context.Context, l *harness.Lab) (inventory, error) {
	v := inventory{machines: map[string]machineRun{}, objects: map[string]string{}}
	for _, n := range l.Settings.Nodes() {
		vm, errVM := l.VM(n.Name)
		process, errProcess := l.Exec(n.Name, "systemctl", "show", "--property=InvocationID", "k3s")
		if err := errors.Join(errVM, errProcess); err != nil {
			return v, err
		}
		v.machines[n.Name] = machineRun{vm.Incarnation, vm.Boots, process}
		for _, drive := range slices.Concat(slices.Collect(maps.Values(vm.Config)), slices.Collect(maps.Values(vm.Pending))) {
			if strings.HasPrefix(strings.TrimPrefix(drive, "file="), "cdrom") {
				v.physicalDrives++
			}
		}
	}

	var claims corev1.PersistentVolumeClaimList
	var secrets corev1.SecretList
	var nodes corev1.NodeList
	var dns appsv1.Deployment
	var agents, release metav1.PartialObjectMetadata
	state, errState := l.Export(ctx)
	kubeconfig, errOutput := l.Output(ctx, "kubeconfig")
	err := errors.Join(errState, errOutput, l.Get(ctx, "/api/v1/nodes", &nodes),
		l.Get(ctx, "/api/v1/persistentvolumeclaims", &claims), l.Get(ctx, "/api/v1/secrets", &secrets),
		l.Get(ctx, "/apis/apps/v1/namespaces/kube-system/deployments/coredns", &dns),
		l.Get(ctx, "/apis/apps/v1/namespaces/kube-system/daemonsets/cilium", &agents),
		l.Get(ctx, "/apis/helm.toolkit.fluxcd.io/v2/namespaces/kube-system/helmreleases/cilium", &release))
	if err != nil {
		return v, err
	}
	if len(claims.Items) == 0 {
		return v, errors.New("there is no claim, so nothing shows that one would survive")
	}
	keep := func(what string, parts ...any) {
		v.objects[what] = fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, parts...)))
	}
	keep("the kubeconfig", kubeconfig)
	keep("Cilium's DaemonSet", agents.UID)
	for _, claim := range claims.Items {
		keep("claim "+claim.Namespace+"/"+claim.Name, claim.UID, claim.Spec.VolumeName, claim.Status.Phase, claim.DeletionTimestamp)
	}
	for _, secret := range secrets.Items {
		node, isPassword := strings.CutSuffix(secret.Name, ".node-password.k3s")
		switch {
		case secret.Labels["owner"] == "helm":
			if secret.Labels["name"] == "cilium" && secret.Labels["status"] == "deployed" {
				v.ciliumRevision = string(secret.UID)
			}
		case !isPassword || !slices.Contains(l.Settings.Remove, node):
			keep("secret "+secret.Namespace+"/"+secret.Name, secret.UID, secret.Data)
		}
	}
	for _, node := range nodes.Items {
		if node.Status.Allocatable.Memory().Equal(*node.Status.Capacity.Memory()) {
			v.unreserved = append(v.unreserved, node.Name)
		}
	}
	v.ciliumSpec, v.dnsReplicas = release.Generation, *dns.Spec.Replicas
	v.releaseInState = strings.Contains(state, `"kubernetes:helm.sh/v3:Release"`)
	return v, nil
}

// keeps requires that no VM or object of an earlier inventory was replaced or changed.
func (v inventory) keeps(before inventory) (faults error) {
	for name, old := range before.machines {
		if v.machines[name].incarnation != old.incarnation {
			faults = errors.Join(faults, fmt.Errorf("the VM of %s was replaced", name))
		}
	}
	for _, what := range slices.Sorted(maps.Keys(before.objects)) {
		if v.objects[what] != before.objects[what] {
			faults = errors.Join(faults, fmt.Errorf("%s was deleted or changed", what))
		}
	}
	if v.ciliumRevision == "" || v.ciliumSpec == before.ciliumSpec && v.ciliumRevision != before.ciliumRevision {
		faults = errors.Join(faults, errors.New("the Cilium release was removed or installed again, though Flux did not ask for it"))
	}
	return faults
}

// disturbed returns the nodes that were restarted or cordoned since an earlier inventory.
func (v inventory) disturbed(before inventory, cordoned []string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(before.machines)), func(name string) bool {
		return v.machines[name] == before.machines[name] && !slices.Contains(cordoned, name)
	})
}

// allows lets only an outdated release's nodes be disturbed, and only those that the plan named with a reason.
func (r release) allows(disturbed, plan []string) (faults error) {
	for _, name := range disturbed {
		announced := regexp.MustCompile(`^restart .*[ (]` + regexp.QuoteMeta(name) + `([,)].*)?: \S`)
		if !r.outdated || !slices.ContainsFunc(plan, announced.MatchString) {
			faults = errors.Join(faults, fmt.Errorf("%s was drained or restarted, which needs an outdated release and a preview that says so and why", name))
		}
	}
	return faults
}

// isUpgraded requires that today's fixes have reached the cluster.
func (v inventory) isUpgraded() (faults error) {
	if v.physicalDrives > 0 {
		faults = errors.Join(faults, fmt.Errorf("%d VMs still have the host's physical CD drive", v.physicalDrives))
	}
	if v.releaseInState {
		faults = errors.Join(faults, errors.New("the Cilium release is still in Pulumi's state"))
	}
	if len(v.unreserved) > 0 {
		faults = errors.Join(faults, fmt.Errorf("%v reserve no memory for k3s", v.unreserved))
	}
	if v.dnsReplicas < 2 {
		faults = errors.Join(faults, fmt.Errorf("CoreDNS has %d replica", v.dnsReplicas))
	}
	return faults
}
