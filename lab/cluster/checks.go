package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"coldstart/internal/settings"
	"coldstart/lab/cluster/internal/kube"
	"coldstart/lab/internal/proc"
)

// Check is a claim about a converged cluster. Run says what it saw, or why the claim is false.
type Check struct {
	Name string
	Run  func(ctx context.Context, config *rest.Config) (detail string, err error)
}

// patience covers what no tier waits for, such as a disk's import. A shorter deadline on the context wins.
const patience = 90 * time.Second

// Checks are what a rehearsal must show once up has returned. dir is Options.Dir.
func Checks(dir string, s *settings.Settings) []Check {
	a := apps{prefix: s.Platform.LabelPrefix, public: s.Platform.Public.Enabled}
	checks := []Check{{"every tier is Ready", eventually(tiersReady)}}
	if s.Platform.VMs.Enabled {
		checks = append(checks, Check{"VM disks are imported", eventually(disksImported)})
	}
	return append(checks,
		Check{"every workload is admitted and ready", eventually(a.workloadsReady)},
		Check{"routes and load balancers resolve", eventually(a.routesResolve)},
		Check{"app namespaces deny by default", eventually(a.denyByDefault)},
		Check{"only CDI's own pods are labelled for it", once(a.importerAdmission)},
		Check{"no tier needed a failed attempt", func(context.Context, *rest.Config) (string, error) { return firstAttempts(dir) }},
	)
}

type probe func(context.Context, *kube.Client) (string, error)

func once(look probe) func(context.Context, *rest.Config) (string, error) {
	return func(ctx context.Context, config *rest.Config) (string, error) {
		client, err := kube.NewClient(config)
		if err != nil {
			return "", err
		}
		return look(ctx, client)
	}
}

func eventually(look probe) func(context.Context, *rest.Config) (string, error) {
	return once(func(ctx context.Context, c *kube.Client) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		detail, err := look(ctx, c)
		for err != nil && ctx.Err() == nil {
			proc.Sleep(ctx, 300*time.Millisecond)
			// An attempt that the deadline cut short says less than the one before it.
			if d, e := look(ctx, c); ctx.Err() == nil {
				detail, err = d, e
			}
		}
		return detail, err
	})
}

func (c conditioned) problem(kind string) string {
	for _, condition := range c.Conditions {
		if condition.Type == kind {
			return condition.Message
		}
	}
	return "it has no status"
}

func tiersReady(ctx context.Context, c *kube.Client) (string, error) {
	tiers, err := kustomizations.List(ctx, c, "", "")
	if err == nil && len(tiers) == 0 {
		err = errors.New("there is no tier")
	}
	for _, tier := range tiers {
		if !tier.Status.current(tier) {
			err = errors.Join(err, fmt.Errorf("%s: %s", tier.Name, tier.Status.problem("Ready")))
		}
	}
	return fmt.Sprintf("%d tiers", len(tiers)), err
}

func firstAttempts(dir string) (string, error) {
	timeline, err := ReadTimeline(dir)
	for _, f := range timeline.Failures {
		err = errors.Join(err, fmt.Errorf("%s %s: %s: %s", f.Kind, f.Name, f.Reason, f.Message))
	}
	var idle float64
	for _, tier := range timeline.Tiers {
		idle = max(idle, tier.IdleSeconds)
	}
	return fmt.Sprintf("%d tiers; the longest idled %.1f s after its dependencies", len(timeline.Tiers), idle), err
}

func disksImported(ctx context.Context, c *kube.Client) (string, error) {
	disks, err := dataVolumes.List(ctx, c, "", "")
	var seen []string
	for _, dv := range disks {
		if dv.Status.Phase != imported {
			return "", fmt.Errorf("the disk %s/%s was never imported: %s", dv.Namespace, dv.Name, dv.Status.problem("Ready"))
		}
		claim, err := kube.Claims.Get(ctx, c, dv.Namespace, dv.Name)
		if err != nil {
			return "", err
		}
		seen = append(seen, fmt.Sprintf("%s/%s as %s, %s", dv.Namespace, dv.Name, claim.Spec.AccessModes[0], *claim.Spec.VolumeMode))
	}
	machines, listErr := kube.Custom[kube.Object[unread, machineStatus]]("kubevirt.io/v1", "VirtualMachine", "virtualmachines").List(ctx, c, "", "")
	for _, vm := range machines {
		if !vm.Status.Ready && vm.Status.Printable != "Stopped" {
			return "", fmt.Errorf("the VM %s/%s is not running: %s", vm.Namespace, vm.Name, vm.Status.problem("Ready"))
		}
	}
	if len(seen) == 0 {
		seen = []string{"the project has no disk"}
	}
	return strings.Join(seen, "; "), errors.Join(err, listErr)
}

func (a apps) routesResolve(ctx context.Context, c *kube.Client) (string, error) {
	routes, err := httpRoutes.List(ctx, c, "", "")
	for _, route := range routes {
		// A route that names only the public Gateway is meant to lie idle while that is off.
		idle := !a.public && !slices.ContainsFunc(route.Spec.ParentRefs, func(ref parentRef) bool { return ref.Name != "public" })
		if len(route.Status.Parents) == 0 && !idle {
			err = errors.Join(err, fmt.Errorf("HTTPRoute %s/%s is attached to no Gateway", route.Namespace, route.Name))
		}
		for _, parent := range route.Status.Parents {
			for _, kind := range []string{"Accepted", "ResolvedRefs"} {
				if !parent.is(kind) {
					err = errors.Join(err, fmt.Errorf("HTTPRoute %s/%s: %s", route.Namespace, route.Name, parent.problem(kind)))
				}
			}
		}
	}
	services, listErr := kube.Services.List(ctx, c, "", "")
	services = slices.DeleteFunc(services, func(s *corev1.Service) bool { return s.Spec.Type != corev1.ServiceTypeLoadBalancer })
	for _, service := range services {
		if serviceAddress(service) == "" {
			err = errors.Join(err, fmt.Errorf("the Service %s/%s has no address", service.Namespace, service.Name))
		}
	}
	return fmt.Sprintf("%d routes, %d addresses", len(routes), len(services)), errors.Join(err, listErr)
}

// apps holds the checks that depend on the platform's settings.
type apps struct {
	prefix string
	public bool
}

func (a apps) namespaces(ctx context.Context, c *kube.Client) ([]string, error) {
	found, err := kube.Namespaces.List(ctx, c, "", a.prefix+"/app-namespace=true")
	var names []string
	for _, namespace := range found {
		names = append(names, namespace.Name)
	}
	return names, err
}

func (a apps) workloadsReady(ctx context.Context, c *kube.Client) (string, error) {
	deployments, deploymentsErr := kube.Deployments.List(ctx, c, "", "")
	sets, setsErr := kube.StatefulSets.List(ctx, c, "", "")
	daemons, daemonsErr := kube.DaemonSets.List(ctx, c, "", "")
	pods, podsErr := kube.Pods.List(ctx, c, "", "")
	namespaces, err := a.namespaces(ctx, c)
	err = errors.Join(err, deploymentsErr, setsErr, daemonsErr, podsErr)
	count := func(object metav1.Object, ready, wanted int32) {
		if ready < wanted {
			err = errors.Join(err, fmt.Errorf("%s/%s has %d of %d pods ready", object.GetNamespace(), object.GetName(), ready, wanted))
		}
	}
	for _, d := range deployments {
		count(d, d.Status.ReadyReplicas, *d.Spec.Replicas)
	}
	for _, s := range sets {
		count(s, s.Status.ReadyReplicas, *s.Spec.Replicas)
	}
	for _, d := range daemons {
		count(d, d.Status.NumberReady, d.Status.DesiredNumberScheduled)
	}
	inApps := 0
	for _, pod := range pods {
		if !podReady(pod) && pod.Status.Phase != corev1.PodSucceeded && pod.DeletionTimestamp == nil {
			err = errors.Join(err, fmt.Errorf("pod %s/%s is not ready%s", pod.Namespace, pod.Name, podProblem(pod)))
		}
		if slices.Contains(namespaces, pod.Namespace) {
			inApps++
		}
	}
	return fmt.Sprintf("%d pods, %d of them in app namespaces", len(pods), inApps), err
}

var networkPolicies = kube.Custom[metav1.PartialObjectMetadata]("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")

func (a apps) denyByDefault(ctx context.Context, c *kube.Client) (string, error) {
	namespaces, err := a.namespaces(ctx, c)
	for _, namespace := range namespaces {
		if _, missing := networkPolicies.Get(ctx, c, namespace, "default-deny"); missing != nil {
			err = errors.Join(err, fmt.Errorf("namespace %s: %w", namespace, missing))
		}
	}
	return fmt.Sprintf("Kyverno generated the policy in %d namespaces", len(namespaces)), err
}

// importerAdmission sends importer pods through real admission, as dry runs.
func (a apps) importerAdmission(ctx context.Context, c *kube.Client) (string, error) {
	namespaces, err := a.namespaces(ctx, c)
	if err != nil || len(namespaces) == 0 {
		return "the project has no app namespace", err
	}
	egress, auth := a.prefix+"/egress-class", a.prefix+"/auth-mode"
	admit := func(user, presetAuth string) (map[string]string, error) {
		// The group gets each identity past RBAC, so that only the policies can tell them apart.
		client := c.As(user, "system:masters")
		pod := importerPod(namespaces[0], "importer-probe")
		if presetAuth != "" {
			pod.Labels[auth] = presetAuth
		}
		pod, err := kube.Pods.Create(ctx, client, pod, metav1.DryRunAll)
		if err != nil {
			return nil, err
		}
		return pod.Labels, nil
	}
	for preset, want := range map[string]string{"": "none", "native": "native"} {
		labels, err := admit(cdiAccount, preset)
		if err != nil {
			return "", fmt.Errorf("CDI's importer pod was denied: %w", err)
		}
		if labels[egress] != "internet" || labels[auth] != want {
			return "", fmt.Errorf("CDI's importer pod got the labels %v, not %s=internet and %s=%s", labels, egress, auth, want)
		}
	}
	for _, user := range []string{kube.ServiceAccount(namespaces[0], "cdi-sa"), kube.ServiceAccount("cdi", "default"), "admin"} {
		if _, err := admit(user, ""); err == nil {
			return "", fmt.Errorf("the same unlabelled pod was admitted from %s", user)
		} else if !strings.Contains(err.Error(), "denied the request") {
			return "", fmt.Errorf("the pod from %s failed, but not by a policy: %w", user, err)
		}
	}
	return "labelled for cdi/cdi-sa, its own label kept, denied for 3 other identities", nil
}
