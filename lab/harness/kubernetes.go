//go:build linux

package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"coldstart/internal/tiers"
	"coldstart/lab/internal/kube"
	"coldstart/lab/internal/proc"
)

const kubeconfigFile = homeDir + "/kubeconfig"

// Connect reads the stack's kubeconfig output, which Kubectl, Get and Config use
// from then on.
func (l *Lab) Connect(ctx context.Context) error {
	text, err := l.Output(ctx, "kubeconfig")
	if err := cmp.Or(err, os.WriteFile(kubeconfigFile, []byte(text), 0o600)); err != nil {
		return err
	}
	config, err := l.Config()
	if err == nil {
		l.Mark("the kubeconfig's key", string(config.KeyData))
	}
	return err
}

// Config is the exported kubeconfig, for client-go.
func (l *Lab) Config() (*rest.Config, error) {
	return clientcmd.BuildConfigFromFlags("", kubeconfigFile)
}

// Kubectl runs kubectl on the operator's machine, with the exported kubeconfig.
func (l *Lab) Kubectl(ctx context.Context, args ...string) (string, error) {
	return proc.Output(exec.CommandContext(ctx, "kubectl", args...))
}

// Get reads an API path with the exported kubeconfig, over a new connection.
// It costs far less than Kubectl, so it suits polling.
func (l *Lab) Get(ctx context.Context, path string, result any) error {
	config, err := l.Config()
	if err != nil {
		return err
	}
	trust, err := rest.TLSConfigFor(config)
	if err != nil {
		return err
	}
	client := kube.New(config.Host, trust, config.BearerToken)
	defer client.Close()
	// An API server fills a kind's cache at the first request for it, and meanwhile tells callers to come back.
	for tries := 1; ; tries++ {
		if err := client.Get(ctx, path, result); !apierrors.IsTooManyRequests(err) || tries == 40 || !proc.Sleep(ctx, 500*time.Millisecond) {
			return err
		}
	}
}

// Ping reads an object from etcd through the exported kubeconfig, within a second.
func (l *Lab) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return l.Get(ctx, "/api/v1/namespaces/kube-system", nil)
}

// CheckTiers returns an error unless every tier of the graph is Ready.
func (l *Lab) CheckTiers(ctx context.Context) (count int, err error) {
	var list struct {
		Items []struct {
			Metadata metav1.ObjectMeta
			Status   struct{ Conditions []metav1.Condition }
		}
	}
	if err := l.Get(ctx, "/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/flux-system/kustomizations", &list); err != nil {
		return 0, err
	}
	ready := map[string]metav1.Condition{}
	for _, item := range list.Items {
		if i := slices.IndexFunc(item.Status.Conditions, func(c metav1.Condition) bool { return c.Type == "Ready" }); i >= 0 {
			ready[item.Metadata.Name] = item.Status.Conditions[i]
		}
	}
	graph := tiers.Graph(l.Settings)
	for _, tier := range graph {
		if condition := ready[tier.Name]; condition.Status != metav1.ConditionTrue {
			return 0, fmt.Errorf("tier %s is not Ready: %s", tier.Name, cmp.Or(condition.Message, "it has no status"))
		}
	}
	return len(graph), nil
}

// Converge runs pulumi up, connects, and waits for the tiers that up does not wait for.
func (l *Lab) Converge(ctx context.Context) error {
	if _, err := l.Up(ctx); err != nil {
		return err
	}
	if err := l.Connect(ctx); err != nil {
		return err
	}
	return proc.Wait(ctx, "every tier", 3*time.Minute, func() error {
		_, err := l.CheckTiers(ctx)
		return err
	})
}
