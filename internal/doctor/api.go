package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"coldstart/components/fluxspec"
	"coldstart/internal/observe"
	"coldstart/internal/plan"
	"coldstart/internal/pve"
	"coldstart/internal/settings"
)

// Cluster is what the Kubernetes API holds. A list is nil if it could not be
// read, and empty if its kind is not installed.
type Cluster struct {
	// Err is set when no way in to the API worked. Nothing else is known then.
	Err error
	// Unread are the lists that got no answer.
	Unread []error

	Nodes   []Object
	KubeVip []Pod
	// Agents are Cilium's pods, and Cilium their DaemonSet.
	Agents []Pod
	Cilium []Workload
	// Vars and Source hold cluster-vars and the git source, or nothing.
	Vars         []ConfigMap
	Source       []Object
	Controllers  []Workload
	Tiers        []Kustomization
	Certificates []ManagedCertificate

	// These explain a tier that is not Ready, and are read only when there is one.
	Releases    []Object
	Deployments []Workload
	Pods        []Pod
	Warnings    []Event
}

// alive is read from etcd, so that a server which has lost the others does not pass.
const alive = "/api/v1/namespaces/kube-system"

// readAPI reads the API with the exported kubeconfig. When that fails it goes
// through a server, since a lost VIP or an old certificate says nothing about the rest.
func readAPI(ctx context.Context, stack *observe.Stack, nodes map[string]plan.Report) (*Kubeconfig, *Cluster) {
	var kubeconfig *Kubeconfig
	err := errors.New("no server is fit to ask")
	if stack.Kubeconfig != "" {
		parsed, trust := parseKubeconfig(stack.Kubeconfig)
		if kubeconfig = parsed; trust != nil {
			get := https(stack, kubeconfig.Server, trust)
			if _, kubeconfig.Err = get(ctx, alive); kubeconfig.Err == nil {
				return kubeconfig, readCluster(ctx, get)
			}
		}
		err = kubeconfig.Err
	}
	for _, server := range stack.Settings.Servers {
		if nodes[server.Name].Health[server.Address].Healthy {
			var cluster *Cluster
			if cluster, err = clusterThrough(ctx, stack, server); err == nil {
				return kubeconfig, cluster
			}
		}
	}
	return kubeconfig, &Cluster{Err: err}
}

func clusterThrough(ctx context.Context, stack *observe.Stack, server settings.Node) (*Cluster, error) {
	shell, err := stack.Dial(ctx, server)
	if err != nil {
		return nil, err
	}
	defer shell.Close()
	get := func(ctx context.Context, path string) ([]byte, error) {
		ctx, cancel := stack.Within(ctx, 3) // the command gives up sooner, which keeps the login
		defer cancel()
		body, err := shell.Run(ctx, `kc get --raw "$API_PATH"`, map[string]string{"API_PATH": path})
		if err != nil && strings.Contains(err.Error(), "(NotFound)") {
			return nil, pve.StatusError{Code: http.StatusNotFound, Status: "404 Not Found"}
		}
		return body, err
	}
	if _, err := get(ctx, alive); err != nil {
		return nil, err
	}
	return readCluster(ctx, get), nil
}

// list returns the reading of one list into items.
func list[T any](items *[]T, path string) func(context.Context, getter) error {
	return func(ctx context.Context, get getter) error {
		var answer struct{ Items []T }
		body, err := get(ctx, path)
		if err == nil {
			err = json.Unmarshal(body, &answer)
		}
		if err != nil && !pve.HasStatus(err, http.StatusNotFound) {
			return fmt.Errorf("GET %s: %w", path, err)
		}
		*items = append([]T{}, answer.Items...)
		return nil
	}
}

func readCluster(ctx context.Context, get getter) *Cluster {
	const (
		flux  = "/namespaces/" + fluxspec.Namespace
		named = "?fieldSelector=metadata.name%3D"
	)
	c := &Cluster{}
	read := func(lists ...func(context.Context, getter) error) {
		errs := observe.Each(lists, func(list func(context.Context, getter) error) error { return list(ctx, get) })
		c.Unread = append(c.Unread, slices.DeleteFunc(errs, func(err error) bool { return err == nil })...)
	}
	read(
		list(&c.Nodes, "/api/v1/nodes"),
		list(&c.KubeVip, "/api/v1/namespaces/kube-system/pods?labelSelector=app.kubernetes.io%2Fname%3Dkube-vip"),
		list(&c.Agents, "/api/v1/namespaces/kube-system/pods?labelSelector=k8s-app%3Dcilium"),
		list(&c.Cilium, "/apis/apps/v1/namespaces/kube-system/daemonsets"+named+"cilium"),
		list(&c.Vars, "/api/v1"+flux+"/configmaps"+named+fluxspec.VarsName),
		list(&c.Source, "/apis/source.toolkit.fluxcd.io/v1"+flux+"/gitrepositories"+named+fluxspec.SourceName),
		list(&c.Controllers, "/apis/apps/v1"+flux+"/deployments"),
		list(&c.Tiers, "/apis/kustomize.toolkit.fluxcd.io/v1"+flux+"/kustomizations"),
		list(&c.Certificates, "/apis/cert-manager.io/v1/certificates"),
	)
	if slices.ContainsFunc(c.Tiers, func(k Kustomization) bool { return k.Ready().Status != "True" }) {
		read(
			list(&c.Releases, "/apis/helm.toolkit.fluxcd.io/v2/helmreleases"),
			list(&c.Deployments, "/apis/apps/v1/deployments"),
			list(&c.Pods, "/api/v1/pods?fieldSelector=status.phase%21%3DSucceeded"),
			list(&c.Warnings, "/api/v1"+flux+"/events?fieldSelector=type%3DWarning,involvedObject.kind%3DKustomization"),
		)
	}
	return c
}
