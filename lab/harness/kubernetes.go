package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"coldstart/internal/tiers"
	"coldstart/lab/internal/kube"
	"coldstart/lab/internal/proc"
)

const kubeconfigFile = homeDir + "/kubeconfig"

// Connect saves the stack's kubeconfig output, which kubectl, Get and Config use from then on.
func (l *Lab) Connect(ctx context.Context) error {
	text, err := proc.Output(l.Command(ctx, "pulumi", "stack", "output", "kubeconfig", "--show-secrets", "--stack", l.Stack))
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

// Get reads an API path with the exported kubeconfig, over a new connection. It costs far less than kubectl, so it suits polling.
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

// CheckTiers returns an error unless the named tiers, or else all, are Ready with the commit that Flux has fetched.
func (l *Lab) CheckTiers(ctx context.Context, names ...string) error {
	var source struct {
		Status struct{ Artifact struct{ Revision string } }
	}
	err := l.Get(ctx, "/apis/source.toolkit.fluxcd.io/v1/namespaces/flux-system/gitrepositories/flux-system", &source)
	// From the last, which is the likeliest to be behind.
	for _, tier := range slices.Backward(tiers.Graph(l.Settings)) {
		if len(names) > 0 && !slices.Contains(names, tier.Name) {
			continue
		}
		var live struct {
			Status struct {
				LastAppliedRevision string
				Conditions          []metav1.Condition
			}
		}
		if err := cmp.Or(err, l.Get(ctx, "/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/flux-system/kustomizations/"+tier.Name, &live)); err != nil {
			return err
		}
		ready := cmp.Or(meta.FindStatusCondition(live.Status.Conditions, "Ready"), &metav1.Condition{Message: "it has no status"})
		if ready.Status != metav1.ConditionTrue || live.Status.LastAppliedRevision != source.Status.Artifact.Revision {
			return fmt.Errorf("tier %s is not Ready with the latest commit: %s", tier.Name, ready.Message)
		}
	}
	return nil
}

// AwaitTiers waits for less than a wave's timeout, so a tier that has to run into that is a failure.
func (l *Lab) AwaitTiers(ctx context.Context, names ...string) error {
	return proc.Wait(ctx, "the tiers", 4*time.Minute, func() error { return l.CheckTiers(ctx, names...) })
}

// Converge runs pulumi up, connects, and waits for the tiers that up does not wait for.
func (l *Lab) Converge(ctx context.Context) error {
	if _, err := l.Pulumi(ctx, "up"); err != nil {
		return err
	}
	if err := l.Connect(ctx); err != nil || !l.Settings.Rollout.WaitForTiers {
		return err
	}
	return l.AwaitTiers(ctx)
}
