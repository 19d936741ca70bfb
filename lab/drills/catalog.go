//go:build linux

package drills

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/internal/tiers"
	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

// catalogLab is shared by the drills that add apps. None of them runs pulumi up.
var catalogLab = &Setup{Converged: true, Set: with(lean, "platform.login.enabled=true", "apps.vars.GREETING="+strconv.Quote(greeting))}

// tierPatience is below a wave's timeout, so a tier that has to run into it fails the drill.
const tierPatience = 3 * time.Minute

// definitions are ServiceDefinitions by name, without their first three lines. An empty one removes the app.
type definitions map[string]string

func (d definitions) file(name string) string {
	return "apiVersion: coldstart.dev/v1\nkind: ServiceDefinition\nname: " + name + "\n" + d[name]
}

// commit does what a user does: edit, coldstart apps, push. It returns the
// revision once Flux has it, having asked Flux not to wait for its next poll.
func (d definitions) commit(ctx context.Context, l *harness.Lab) (string, error) {
	for name, body := range d {
		file := filepath.Join(l.Dir, "gitops", "apps", "services", name+".yaml")
		err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(d.file(name)), 0o644))
		if body == "" {
			err = os.Remove(file)
		}
		if err != nil {
			return "", err
		}
	}
	if _, err := proc.Output(exec.CommandContext(ctx, "coldstart", "--dir", l.Dir, "apps")); err != nil {
		return "", err
	}
	if err := l.Push(ctx, "Change the apps"); err != nil {
		return "", err
	}
	request := time.Now().Format(time.RFC3339Nano)
	if _, err := l.Kubectl(ctx, "annotate", "--overwrite", "-n", "flux-system", "gitrepository/flux-system", "reconcile.fluxcd.io/requestedAt="+request); err != nil {
		return "", err
	}
	var source struct {
		Status struct {
			LastHandledReconcileAt string
			Artifact               struct{ Revision string }
		}
	}
	err := proc.Wait(ctx, "Flux to fetch the commit", time.Minute, func() error {
		err := l.Get(ctx, "/apis/source.toolkit.fluxcd.io/v1/namespaces/flux-system/gitrepositories/flux-system", &source)
		if err == nil && source.Status.LastHandledReconcileAt != request {
			err = errors.New("it has not looked yet")
		}
		return err
	})
	return source.Status.Artifact.Revision, err
}

// deploy commits, and waits until every tier is Ready with the commit.
func (d definitions) deploy(ctx context.Context, l *harness.Lab) error {
	revision, err := d.commit(ctx, l)
	for _, tier := range tiers.Graph(l.Settings) {
		if err == nil {
			err = awaitTierAt(ctx, l, tier.Name, revision)
		}
	}
	return err
}

// removal is the edit that removes these apps.
func (d definitions) removal() definitions {
	gone := definitions{}
	for name := range d {
		gone[name] = ""
	}
	return gone
}

// tierAt returns nil when the tier is Ready and has applied the revision.
func tierAt(ctx context.Context, l *harness.Lab, name, revision string) error {
	var tier struct {
		Status struct {
			LastAppliedRevision string
			Conditions          []metav1.Condition
		}
	}
	if err := l.Get(ctx, "/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/flux-system/kustomizations/"+name, &tier); err != nil {
		return err
	}
	switch ready := meta.FindStatusCondition(tier.Status.Conditions, "Ready"); {
	case ready == nil:
		return fmt.Errorf("%s has no status", name)
	case ready.Status != metav1.ConditionTrue || tier.Status.LastAppliedRevision != revision:
		return fmt.Errorf("%s: %s", name, ready.Message)
	}
	return nil
}

func awaitTierAt(ctx context.Context, l *harness.Lab, name, revision string) error {
	return proc.Wait(ctx, "tier "+name, tierPatience, func() error { return tierAt(ctx, l, name, revision) })
}

// appObject is what the catalog's drills read of a Deployment, claim, Job or Namespace.
type appObject struct {
	Metadata metav1.ObjectMeta
	Spec     struct{ Replicas int }
	Status   struct {
		Phase                    string
		ReadyReplicas, Succeeded int
	}
}

// tier is the one that applied the object last.
func (o appObject) tier() string { return o.Metadata.Labels["kustomize.toolkit.fluxcd.io/name"] }

func appDeployment(ctx context.Context, l *harness.Lab, app, name string) (o appObject, err error) {
	err = l.Get(ctx, "/apis/apps/v1/namespaces/"+app+"/deployments/"+name, &o)
	return o, err
}

// appRunsFrom returns nil when the Deployment belongs to the tier and all its pods are ready.
func appRunsFrom(ctx context.Context, l *harness.Lab, app, name, tier string) error {
	o, err := appDeployment(ctx, l, app, name)
	if want := max(o.Spec.Replicas, 1); err == nil && (o.tier() != tier || o.Status.ReadyReplicas != want) {
		err = fmt.Errorf("%s has %d ready pods from %s, and should have %d from %s", name, o.Status.ReadyReplicas, o.tier(), want, tier)
	}
	return err
}

// appClaim returns an app's claim, which must be bound and not on its way out.
func appClaim(ctx context.Context, l *harness.Lab, app string) (o appObject, err error) {
	err = l.Get(ctx, "/api/v1/namespaces/"+app+"/persistentvolumeclaims/data", &o)
	if err == nil && (o.Status.Phase != "Bound" || o.Metadata.DeletionTimestamp != nil) {
		err = fmt.Errorf("the claim of %s is %s, with deletion time %v", app, o.Status.Phase, o.Metadata.DeletionTimestamp)
	}
	return o, err
}
