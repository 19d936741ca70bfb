//go:build linux

package drills

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{Name: "refresh-keeps-cilium", Setup: soloLab, Run: refreshKeepsCilium,
		Claim: "after Flux has upgraded Cilium and its chart repository has gone, refresh, up and restore etcd leave the release alone"})
}

// ciliumRelease is the newest revision in Helm's history.
type ciliumRelease struct {
	Version int
	Chart   struct{ Metadata struct{ Version string } }
	Config  struct{ K8sClientRateLimit struct{ QPS int } }
}

func refreshKeepsCilium(ctx context.Context, l *harness.Lab) error {
	const qps = 57
	var minor, patch int
	if _, err := fmt.Sscanf(l.Settings.Versions.Cilium, "1.%d.%d", &minor, &patch); err != nil {
		return err
	}
	version := fmt.Sprintf("1.%d.%d", minor, patch+1)
	var upgraded ciliumRelease
	untouched := func() error {
		now, err := readCiliumRelease(ctx, l)
		if err != nil || now != upgraded {
			return cmp.Or(err, fmt.Errorf("the release was %+v, and is %+v", upgraded, now))
		}
		return nil
	}
	defer l.SetChartsOffline(false)
	return steps(
		func() error {
			file := filepath.Join(l.Dir, "gitops", "cilium", "values.yaml")
			values, err := os.ReadFile(file)
			values = bytes.Replace(values, []byte("qps: 50"), fmt.Append(nil, "qps: ", qps), 1)
			return cmp.Or(err, os.WriteFile(file, values, 0o644), l.EditStack("versions.cilium="+version), l.Push(ctx, "Upgrade Cilium"))
		},
		// The repository's index is otherwise read twice a day.
		kubectlStep(ctx, l, "annotate", "--overwrite", "-n", "kube-system", "helmrepository/cilium", "reconcile.fluxcd.io/requestedAt="+version),
		// On busy cores, the API server's first answer can take longer than the Kubernetes provider waits.
		func() error {
			return proc.Wait(ctx, "the API's schema", 3*time.Minute, func() error { return l.Get(ctx, "/openapi/v2", nil) })
		},
		func() error { return apply(ctx, l) },
		func() error {
			return proc.Wait(ctx, "Flux to upgrade Cilium", 3*time.Minute, func() (err error) {
				upgraded, err = readCiliumRelease(ctx, l)
				if err == nil && (upgraded.Chart.Metadata.Version != version || upgraded.Config.K8sClientRateLimit.QPS != qps) {
					err = fmt.Errorf("the release is %+v", upgraded)
				}
				return err
			})
		},
		kubectlStep(ctx, l, "wait", "-n", "kube-system", "helmrelease/cilium", "--for=condition=Ready", "--timeout=3m"),
		func() error { return fluxRecovers(ctx, l) },
		func() error { l.SetChartsOffline(true); return nil },
		pulumiStep(ctx, l, "refresh", "--yes", "--skip-preview"),
		pulumiStep(ctx, l, "up", "--yes", "--skip-preview", "--expect-no-changes"),
		untouched,
		func() error {
			snapshot, err := saveSnapshot(ctx, l)
			if err != nil {
				return err
			}
			return coldstart(ctx, l, "restore", "etcd", snapshot, "--yes")()
		},
		untouched,
		func() error { l.SetChartsOffline(false); return fluxRecovers(ctx, l) },
		untouched,
	)
}

func readCiliumRelease(ctx context.Context, l *harness.Lab) (ciliumRelease, error) {
	var history corev1.SecretList
	err := l.Get(ctx, "/api/v1/namespaces/kube-system/secrets?labelSelector=owner=helm,name=cilium", &history)
	if err != nil || len(history.Items) == 0 {
		return ciliumRelease{}, cmp.Or(err, errors.New("the release has no history"))
	}
	revisions := make([]ciliumRelease, len(history.Items))
	for i, secret := range history.Items {
		record, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(string(secret.Data["release"]))))
		if err == nil {
			err = json.NewDecoder(record).Decode(&revisions[i])
		}
		if err != nil {
			return ciliumRelease{}, fmt.Errorf("%s: %w", secret.Name, err)
		}
	}
	return slices.MaxFunc(revisions, func(a, b ciliumRelease) int { return a.Version - b.Version }), nil
}
