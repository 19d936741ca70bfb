//go:build linux

package drills

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/cluster"
	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{
		Name:  "option-off-on",
		Claim: "switching every option off removes what ran, and switching them on again finds the same claims, disks and databases",
		Setup: &Setup{Converged: true},
		Run:   optionOffOn,
	})
}

// dataKinds are the API paths of all that holds data.
var dataKinds = []string{
	"/api/v1/persistentvolumeclaims",
	"/api/v1/persistentvolumes",
	"/apis/cdi.kubevirt.io/v1beta1/datavolumes",
	"/apis/postgresql.cnpg.io/v1/clusters",
}

// optionalPods are the pods, by namespace and the start of the name, that show the options to be on.
var optionalPods = []string{"keycloak/keycloak-0", "monitoring/loki-", "monitoring/prometheus-", "unifi/virt-launcher-"}

func optionOffOn(ctx context.Context, l *harness.Lab) error {
	on, err := l.ReadStack()
	if err != nil {
		return err
	}
	if err := awaitOptionalPods(ctx, l, true); err != nil {
		return err
	}
	before, err := dataObjects(ctx, l)
	if err != nil {
		return err
	}
	for _, step := range []struct {
		name    string
		edit    func() error
		running bool
	}{
		{"off", func() error { return l.EditStack(lean...) }, false},
		{"on again", func() error { return l.WriteStack(on) }, true},
	} {
		if err := step.edit(); err != nil {
			return err
		}
		if err := l.Converge(ctx); err != nil {
			return fmt.Errorf("options %s: %w", step.name, err)
		}
		if err := awaitOptionalPods(ctx, l, step.running); err != nil {
			return fmt.Errorf("options %s: %w", step.name, err)
		}
		after, err := dataObjects(ctx, l)
		for _, name := range slices.Sorted(maps.Keys(before)) {
			if after[name] != before[name] {
				err = errors.Join(err, fmt.Errorf("with the options %s, %s was deleted or replaced", step.name, name))
			}
		}
		if err != nil {
			return err
		}
	}
	l.Progress.Notef("%d claims, volumes, disks and databases kept their UIDs", len(before))
	config, err := l.Config()
	if err == nil {
		_, err = cluster.DisksImported.Run(ctx, config)
	}
	return err
}

// dataObjects maps each object that holds data, and is not being deleted, to its UID.
func dataObjects(ctx context.Context, l *harness.Lab) (map[string]string, error) {
	uids := map[string]string{}
	for _, path := range dataKinds {
		var list metav1.PartialObjectMetadataList
		if err := l.Get(ctx, path, &list); err != nil {
			return nil, err
		}
		if len(list.Items) == 0 {
			return nil, fmt.Errorf("there is nothing under %s", path)
		}
		for _, item := range list.Items {
			if item.DeletionTimestamp == nil {
				uids[list.Kind+" "+item.Namespace+"/"+item.Name] = string(item.UID)
			}
		}
	}
	return uids, nil
}

// awaitOptionalPods also waits out the garbage collector, which is what would take a claim along with its owner.
func awaitOptionalPods(ctx context.Context, l *harness.Lab, present bool) error {
	return proc.Wait(ctx, "the optional parts to follow their switches", 2*time.Minute, func() error {
		var pods metav1.PartialObjectMetadataList
		err := l.Get(ctx, "/api/v1/pods", &pods)
		for _, prefix := range optionalPods {
			if present != slices.ContainsFunc(pods.Items, func(pod metav1.PartialObjectMetadata) bool {
				return strings.HasPrefix(pod.Namespace+"/"+pod.Name, prefix)
			}) {
				err = errors.Join(err, fmt.Errorf("a pod %s* should exist: %t", prefix, present))
			}
		}
		return err
	})
}
