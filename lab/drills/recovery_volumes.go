//go:build linux

package drills

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/internal/bucket"
	"coldstart/internal/recovery"
	"coldstart/lab/cluster"
	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{
		Name:  "restore-volumes",
		Claim: "a protected cluster whose VMs are gone, rebuilt on another VIP, applies no app tier until its claims are back, and expires no backup (Velero is a stand-in)",
		Setup: &Setup{Stack: "prod", Tools: []string{harness.S3Tool}, Set: with(lean,
			"servers=[{name: solo, address: 192.168.2.10, vmId: 210}]", "platform.login.enabled=true",
			fmt.Sprintf("platform.backups={enabled: true, endpoint: %q, bucket: %s}", harness.S3Endpoint, harness.S3Bucket),
			"timeouts={join: 2m, network: 4m, tier: 5m, drain: 2m, volumes: 2m}",
		)},
		Run: restoreVolumes,
	})
}

// contentMark stands for a volume's data, since the lab's volumes hold none.
const contentMark = "lab.coldstart.dev/content"

func markClaims(ctx context.Context, l *harness.Lab, content string) func() error {
	// Flux undoes what kubectl's own field manager writes.
	return kubectlStep(ctx, l, "annotate", "--field-manager=drill", "--overwrite", "-A", "--all", "pvc", contentMark+"="+content)
}

// startBackupBucket gives the stack keys, and starts an S3 server that takes them.
func startBackupBucket(ctx context.Context, l *harness.Lab) (*bucket.Bucket, error) {
	if err := steps(
		coldstart(ctx, l, "secrets", "set", "backup-access-key", "--generate"),
		coldstart(ctx, l, "secrets", "set", "backup-secret-key", "--generate"),
		func() error { return l.Push(ctx, "Set the bucket's keys") },
	); err != nil {
		return nil, err
	}
	return l.S3(ctx)
}

func restoreVolumes(ctx context.Context, l *harness.Lab) error {
	const app = "miniflux-db"
	var folder string
	var archive bytes.Buffer
	restoreAll := coldstart(ctx, l, "restore", "volumes", "--yes")
	s3, err := startBackupBucket(ctx, l)
	if err != nil {
		return err
	}
	file := func(name string) string { return path.Join(folder, "backups", "nightly", name) }

	return steps(
		refusedWith(restoreAll, "nothing was changed", "no completed backup"),
		func() error { return l.Converge(ctx) },
		markClaims(ctx, l, "backed-up"),
		func() (err error) { folder, err = takeBackup(ctx, l); return err },

		// One app, in the running cluster.
		markClaims(ctx, l, "later"),
		coldstart(ctx, l, "restore", "volumes", app, "--yes"),
		func() error {
			return claimsHold(ctx, l, app+"/data=backed-up", "factorio/data=later", "keycloak/keycloak-db-1=later")
		},
		kubectlStep(ctx, l, "wait", "-n", app, "deployment/"+app, "--for=jsonpath={.status.readyReplicas}=1", "--timeout=1m"),

		// Everything, in a new cluster, from a backup that has outlived its time and at first cannot be read.
		func() error { return destroyWithoutVMs(ctx, l) },
		func() error { return l.EditStack("network.vip=192.168.2.8") },
		func() error {
			var backup bytes.Buffer
			err := s3.Get(ctx, file("velero-backup.json"), &backup)
			expired := strings.Replace(backup.String(), `"expiration":"20`, `"expiration":"19`, 1)
			if err != nil || expired == backup.String() {
				return cmp.Or(err, errors.New("the backup has no expiration"))
			}
			return cmp.Or(s3.Put(ctx, file("velero-backup.json"), strings.NewReader(expired)),
				s3.Get(ctx, file(cluster.VeleroClaimsFile), &archive), s3.Delete(ctx, file(cluster.VeleroClaimsFile)))
		},
		refusedWith(restoreAll, "the restore ended as Failed", "error downloading backup", "The app tiers stay held"),
		func() error { return l.Connect(ctx) },
		previewIsEmpty(ctx, l), // a plain update would release nothing
		func() error { return appTiersNeverApplied(ctx, l) },
		func() error { return s3.Put(ctx, file(cluster.VeleroClaimsFile), bytes.NewReader(archive.Bytes())) },
		restoreAll,
		func() error {
			return claimsHold(ctx, l, app+"/data=backed-up", "factorio/data=backed-up", "keycloak/keycloak-db-1=backed-up")
		},
		func() error { return appsFollowedTheRestore(ctx, l) },
		func() error { return tiersReady(ctx, l) },
		func() error { return s3.Get(ctx, file("velero-backup.json"), &bytes.Buffer{}) },
		previewIsEmpty(ctx, l),
	)
}

// destroyWithoutVMs loses every VM of a protected stack, and follows the manual.
func destroyWithoutVMs(ctx context.Context, l *harness.Lab) error {
	return steps(
		func() error { return l.Erase(nodeNames(l)...) },
		pulumiStep(ctx, l, "refresh", "--yes", "--target", "**proxmoxve**"),
		// The tokens open the snapshots, so they outlast the VMs until they are given up.
		func() error { return harness.Refused(l.Pulumi(ctx, "destroy", "--yes"))("protect") },
		saying(ctx, l.Destroy, "server-token"),
	)
}

// takeBackup does what the nightly Schedule would, and returns the backup's folder in the bucket.
func takeBackup(ctx context.Context, l *harness.Lab) (string, error) {
	template, err := l.Kubectl(ctx, "get", "-n", "velero", "schedules.velero.io", "-o", "jsonpath={.items[0].spec.template}")
	if err != nil {
		return "", err
	}
	create := exec.CommandContext(ctx, "kubectl", "create", "-f", "-")
	create.Stdin = strings.NewReader(`{"apiVersion":"velero.io/v1","kind":"Backup","metadata":{"name":"nightly","namespace":"velero"},` +
		`"spec":{"storageLocation":"default",` + strings.TrimPrefix(template, "{") + "}")
	if _, err := proc.Output(create); err != nil {
		return "", err
	}
	if _, err := l.Kubectl(ctx, "wait", "-n", "velero", "backups.velero.io/nightly", "--for=jsonpath={.status.phase}=Completed", "--timeout=1m"); err != nil {
		return "", err
	}
	text, err := l.Coldstart(ctx, "restore", "volumes", "--json", "--stack", l.Stack)
	var list struct{ Backups []recovery.Backup }
	if err := cmp.Or(err, json.Unmarshal([]byte(text), &list)); err != nil || len(list.Backups) != 1 || !list.Backups[0].Own {
		return "", cmp.Or(err, fmt.Errorf("the list should be this cluster's one backup: %s", text))
	}
	return list.Backups[0].Folder, nil
}

// claimsHold requires each NAMESPACE/CLAIM=CONTENT to be bound.
func claimsHold(ctx context.Context, l *harness.Lab, want ...string) error {
	got, err := l.Kubectl(ctx, "get", "pvc", "-A", "-o",
		`jsonpath={range .items[?(@.status.phase=="Bound")]}{.metadata.namespace}/{.metadata.name}={.metadata.annotations.`+strings.ReplaceAll(contentMark, ".", `\.`)+`} {end}`)
	for _, claim := range want {
		if err == nil && !slices.Contains(strings.Fields(got), claim) {
			err = fmt.Errorf("%s is not among the bound claims: %s", claim, got)
		}
	}
	return err
}

func appTiersNeverApplied(ctx context.Context, l *harness.Lab) error {
	var list struct {
		Items []struct {
			Metadata metav1.ObjectMeta
			Spec     struct{ Suspend bool }
			Status   struct{ LastAttemptedRevision string }
		}
	}
	if err := l.Get(ctx, "/apis/kustomize.toolkit.fluxcd.io/v1/namespaces/flux-system/kustomizations", &list); err != nil {
		return err
	}
	held := 0
	for _, tier := range list.Items {
		if name := tier.Metadata.Name; name != "keycloak" && !strings.HasPrefix(name, "apps-") {
			continue
		}
		if held++; !tier.Spec.Suspend || tier.Status.LastAttemptedRevision != "" {
			return fmt.Errorf("tier %s is not held, or has been applied", tier.Metadata.Name)
		}
	}
	if held == 0 {
		return errors.New("there is no app tier")
	}
	l.Progress.Notef("%d tiers are held, and Flux has attempted none", held)
	return nil
}

// appsFollowedTheRestore compares the API server's own record of when Flux first wrote each app's objects.
func appsFollowedTheRestore(ctx context.Context, l *harness.Lab) error {
	ended, endErr := l.Kubectl(ctx, "get", "-n", "velero", "restores.velero.io", "-o", `jsonpath={.items[?(@.status.phase=="Completed")].status.completionTimestamp}`)
	completed, parseErr := time.Parse(time.RFC3339, ended)
	created, err := l.Kubectl(ctx, "get", "-A", "deployments,clusters.postgresql.cnpg.io", "-l", "kustomize.toolkit.fluxcd.io/name in (keycloak,apps-wave-0,apps-wave-1)",
		"-o", "jsonpath={.items[*].metadata.creationTimestamp}")
	if err := cmp.Or(endErr, parseErr, err); err != nil || created == "" {
		return cmp.Or(err, errors.New("no app was applied"))
	}
	if first := slices.Min(strings.Fields(created)); first < completed.UTC().Format(time.RFC3339) {
		return fmt.Errorf("an app was applied at %s, before the restore completed at %s", first, ended)
	}
	return nil
}
