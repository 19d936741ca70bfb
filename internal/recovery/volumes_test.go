package recovery

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/record"
	"coldstart/internal/bucket"
	"coldstart/internal/observe"
	"coldstart/internal/settings"
)

const (
	mountsData = "volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]"
	ofDatabase = "metadata: {labels: {cnpg.io/cluster: db}, ownerReferences: [{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, name: db, controller: true, uid: clusters/wiki/db}]}"
)

// running has an app with every kind of workload, and a database that has failed over since its backup.
func running(t *testing.T) (*cluster, *contents) {
	c := newCluster(t, map[string]string{
		"backupstoragelocations/velero/default": "spec: {default: true, objectStorage: {prefix: v/new, caCert: Q0E=}}",
		"backups/velero/n":                      "{}",
		"deployments/wiki/web":                  "spec: {replicas: 2, template: {spec: {" + mountsData + "}}}",
		"deployments/other/web":                 "spec: {replicas: 3, template: {spec: {" + mountsData + "}}}",
		"daemonsets/wiki/agent":                 "spec: {template: {spec: {nodeSelector: {disk: fast}, " + mountsData + "}}}",
		"cronjobs/wiki/report":                  "spec: {suspend: false, jobTemplate: {spec: {template: {spec: {" + mountsData + "}}}}}",
		"virtualmachines/wiki/vm":               "spec: {runStrategy: Always, template: {spec: {" + mountsData + "}}}",
		"statefulsets/wiki/cache":               "spec: {replicas: 1, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}, volumeClaimTemplates: [{metadata: {name: data}}]}",
		"helmreleases/wiki/wiki":                "{}",
		"jobs/wiki/tonight":                     "{}",
		"clusters/wiki/db":                      "metadata: {uid: clusters/wiki/db}",
		"pods/wiki/web":                         "spec: {" + mountsData + "}",
		"pods/wiki/last-night":                  "{status: {phase: Succeeded}, spec: {" + mountsData + "}}",
		"pods/wiki/tonight":                     "{metadata: {ownerReferences: [{kind: Job, name: tonight, controller: true, uid: jobs/wiki/tonight}]}, spec: {" + mountsData + "}}",
		"pods/wiki/db-2":                        "{" + ofDatabase + ", spec: {volumes: [{name: d, persistentVolumeClaim: {claimName: db-2}}]}}",
		"secrets/wiki/key":                      "data: {key: bmV3}",
		"secrets/other/key":                     "data: {key: bmV3}",
	})
	c.addClaim("wiki/data", "old-data", "{}")
	c.addClaim("wiki/data-cache-0", "old-cache", "{}")
	c.addClaim("wiki/db-2", "old-db-2", ofDatabase)
	c.addClaim("wiki/db-3", "old-db-3", ofDatabase)
	c.addClaim("other/data", "other", "{}")
	c.backedUp = map[string]string{"wiki/data": "{}", "wiki/data-cache-0": "{}", "wiki/db-1": "metadata: {labels: {cnpg.io/cluster: db}}"}

	backup := Backup{Name: "n", Folder: "v/old"}
	store := folder{"v/old/plugins/secrets/20300101-030500": encryptedSecrets()}
	return c, &contents{Backup: backup, from: &Backups{store: store, password: password}, held: slices.Sorted(maps.Keys(c.backedUp))}
}

// session has the app tiers held already, so that it runs no Pulumi.
func session(patience time.Duration) *Session {
	s := &settings.Settings{}
	s.Recovery.HoldApps, s.Timeouts.Drain = true, patience
	return &Session{Stack: &observe.Stack{Reader: observe.NewReader(s)}, Out: io.Discard}
}

func (c *cluster) restoreFrom(ctx context.Context, backup *contents, patience time.Duration) error {
	s := session(patience)
	w, err := s.stage(ctx, c.api, backup, nil, true)
	if err != nil {
		return err
	}
	return s.exchange(ctx, w)
}

// volumes says which volume each claim has, without the numbers of those that were restored.
func (c *cluster) volumes() (all []string) {
	for _, key := range c.keys("persistentvolumeclaims/") {
		volume := c.text(key, "spec.volumeName")
		if name := strings.TrimPrefix(key, "persistentvolumeclaims/"); !strings.HasPrefix(name, "restore-") && c.objects["persistentvolumes//"+volume] != nil {
			all = append(all, name+"="+strings.TrimRight(volume, "-0123456789"))
		}
	}
	return all
}

func (c *cluster) workloads() (specs []string) {
	for _, kind := range []string{"deployments/", "daemonsets/", "cronjobs/", "virtualmachines/", "statefulsets/"} {
		for _, key := range c.keys(kind) {
			specs = append(specs, key+c.text(key, "spec")+strings.TrimPrefix(c.text(key, "metadata.annotations"), "map[]"))
		}
	}
	return specs
}

var (
	before = []string{"other/data=other", "wiki/data=old-data", "wiki/data-cache-0=old-cache", "wiki/db-2=old-db", "wiki/db-3=old-db"}
	after  = []string{"other/data=other", "wiki/data=restored", "wiki/data-cache-0=restored", "wiki/db-1=restored"}
)

func (c *cluster) undo() {
	w, _, err := planUndo(c.t.Context(), c.api, []string{"wiki"})
	require.NoError(c.t, err)
	require.NoError(c.t, session(time.Minute).exchange(c.t.Context(), w))
}

func TestARestoreReplacesTheVolumesAndCanBeUndone(t *testing.T) {
	c, backup := running(t)
	workloads := c.workloads()
	require.NoError(t, c.restoreFrom(t.Context(), backup, time.Minute))
	assert.Equal(t, after, c.volumes())
	assert.Equal(t, workloads, c.workloads())
	assert.Empty(t, c.keys("namespaces//restore-"))
	assert.Equal(t, "map[accessMode:ReadOnly default:false objectStorage:map[caCert:Q0E= prefix:v/old]]", c.text("backupstoragelocations/velero/earlier-old", "spec"))
	assert.Equal(t, "b2xk", c.text("secrets/wiki/key", "data.key"))
	assert.Equal(t, "b2xk", c.text("secrets/new/key", "data.key"), "a missing Secret is back before its chart")
	assert.Equal(t, "bmV3", c.text("secrets/other/key", "data.key"), "an app whose volumes stay keeps their key")
	assert.Contains(t, c.text("helmreleases/wiki/wiki", "metadata.annotations"), "forceAt", "only an upgrade makes a chart's database again")

	for range 2 {
		c.undo()
		assert.Equal(t, before, c.volumes())
		assert.Equal(t, workloads, c.workloads())
		assert.Equal(t, "bmV3", c.text("secrets/wiki/key", "data.key"))
	}
	_, _, err := planUndo(t.Context(), c.api, []string{"other"})
	assert.ErrorContains(t, err, `no restore has replaced a volume of "other"`)
}

func TestARestoreThatIsCutOffAnywhereGoesOnOrBack(t *testing.T) {
	for writes, finished := 0, false; !finished; writes++ {
		t.Run(fmt.Sprint("after ", writes, " writes"), func(t *testing.T) {
			c, backup := running(t)
			backup.from.store = folder{} // scrypt is slow
			workloads, left := c.workloads(), writes
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			c.beforeWrite = func() bool {
				if left--; left < 0 {
					cancel()
				}
				return left >= 0
			}
			finished = c.restoreFrom(ctx, backup, time.Minute) == nil
			c.Lock()
			c.beforeWrite = func() bool { return true }
			c.Unlock()
			if finished {
				return
			}
			t.Parallel()
			// Every other time that it has gone far enough to be undone, it is.
			if writes%2 == 0 || slices.Equal(workloads, c.workloads()) {
				require.NoError(t, c.restoreFrom(t.Context(), backup, time.Minute))
				assert.Equal(t, after, c.volumes())
				assert.Equal(t, len(c.backedUp), c.downloads, "nothing that had arrived is fetched again")
				assert.Contains(t, c.text("helmreleases/wiki/wiki", "metadata.annotations"), "forceAt", "the chart makes its database again")
			}
			c.undo()
			assert.Equal(t, before, c.volumes())
			assert.Equal(t, workloads, c.workloads())
		})
	}
}

func TestNoAppIsTouchedUntilEveryDownloadHasCompleted(t *testing.T) {
	c, backup := running(t)
	workloads := c.workloads()
	c.broken, c.skipped = []string{"wiki/data"}, []string{"wiki/db-1"}
	err := c.restoreFrom(t.Context(), backup, time.Minute)
	assert.ErrorContains(t, err, "wiki/data: its download is Failed: a reason")
	assert.ErrorContains(t, err, "wiki/db-1: Velero has not downloaded it", "although it is Bound")
	assert.Equal(t, before, c.volumes())
	assert.Equal(t, workloads, c.workloads())

	c.broken, c.skipped = nil, nil
	require.NoError(t, c.restoreFrom(t.Context(), backup, time.Minute))
	assert.Equal(t, after, c.volumes())
	assert.Equal(t, 5, c.downloads, "only the two that failed are fetched again")
}

func TestASkippedClaimIsNotDownloaded(t *testing.T) {
	c, backup := running(t)
	backup.held, backup.skipped = []string{"wiki/data-cache-0", "wiki/db-1"}, []string{"wiki/data", "other/data"}
	require.NoError(t, c.restoreFrom(t.Context(), backup, time.Minute))
	assert.Equal(t, 2, c.downloads)
	assert.Subset(t, c.volumes(), []string{"wiki/data=old-data", "wiki/db-1=restored"})
}

func TestAVMKeepsTheDiskThatIsNotRestored(t *testing.T) {
	c, backup := running(t)
	const ownedBy = "metadata: {ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s/wiki/%[3]s}]}"
	for _, disk := range []string{"root", "skipped"} {
		c.add("datavolumes/wiki/"+disk, fmt.Sprintf(ownedBy, "kubevirt.io/v1", "VirtualMachine", "vm", "virtualmachines"))
		c.addClaim("wiki/"+disk, "old-"+disk, fmt.Sprintf(ownedBy, "cdi.kubevirt.io/v1beta1", "DataVolume", disk, "datavolumes"))
	}
	c.backedUp, backup.held = map[string]string{"wiki/root": "metadata: {annotations: {" + diskAnnotation + ": uid}}"}, []string{"wiki/root"}
	backup.from.store = folder{}
	require.NoError(t, c.restoreFrom(t.Context(), backup, time.Minute))
	assert.Subset(t, c.volumes(), []string{"wiki/root=restored", "wiki/skipped=old-skipped"})
	assert.Equal(t, []string{"datavolumes/wiki/skipped"}, slices.Concat(c.keys("datavolumes/"), c.keys("virtualmachines/")))
	assert.Contains(t, c.text("helmreleases/wiki/wiki", "metadata.annotations"), "forceAt")
}

func TestADatabaseThatStartsEmptyMeanwhileFailsTheRestore(t *testing.T) {
	c, backup := running(t)
	c.beforeWrite = func() bool {
		if c.objects["clusters/wiki/db"] == nil && c.objects["persistentvolumeclaims/wiki/db-9"] == nil {
			c.addClaim("wiki/db-9", "empty", ofDatabase)
		}
		return true
	}
	assert.ErrorContains(t, c.restoreFrom(t.Context(), backup, time.Minute), "has made a database again")
}

func TestAClaimThatCannotBeVacatedDeletesNone(t *testing.T) {
	c, backup := running(t)
	c.add("pods/wiki/by-hand", "spec: {"+mountsData+"}")
	workloads, s := c.workloads(), session(0)
	s.Settings.Recovery.HoldApps = false
	w, err := s.stage(t.Context(), c.api, backup, nil, false)
	require.NoError(t, err)
	assert.ErrorContains(t, s.exchange(t.Context(), w), "the pod wiki/by-hand still uses its volume")
	assert.Equal(t, before, c.volumes())
	assert.Equal(t, workloads, c.workloads(), "the apps are started again")
}

func TestStoppingKeepsFluxAndAStatefulSetFromActing(t *testing.T) {
	c, _ := running(t)
	c.add("schedules/velero/"+scheduleName, "spec: {template: {excludedNamespaces: [other]}}")
	claims, _, err := claimsToKeep(t.Context(), c.api, Request{})
	require.NoError(t, err)
	require.NoError(t, c.api.Stop(t.Context(), claims, time.Minute))
	assert.Equal(t, []string{"pods/wiki/db-2"}, c.keys("pods/"))
	assert.Contains(t, c.text("deployments/wiki/web", "metadata.annotations"), "kustomize.toolkit.fluxcd.io/reconcile:disabled")
	assert.Equal(t, "3", c.text("deployments/other/web", "spec.replicas"))
	assert.Equal(t, "true", c.text("cronjobs/wiki/report", "spec.suspend"))
	assert.Equal(t, "Halted", c.text("virtualmachines/wiki/vm", "spec.runStrategy"))
	assert.Contains(t, c.text("daemonsets/wiki/agent", "spec.template.spec.nodeSelector"), "stopped")
	assert.Equal(t, "Retain", c.text("statefulsets/wiki/cache", "spec.persistentVolumeClaimRetentionPolicy.whenScaled"))

	w := swap{api: c.api}
	assert.ErrorContains(t, session(0).exchange(t.Context(), w), "has also stopped wiki", "the hold is not lifted over a stopped app")
}

func TestARebuildsBackupMissesNoWrite(t *testing.T) {
	c, _ := running(t)
	c.add("schedules/velero/"+scheduleName, "spec: {template: {excludedNamespaces: [other]}}")
	claims, _, err := claimsToKeep(t.Context(), c.api, Request{})
	require.NoError(t, err)
	require.NoError(t, c.api.Stop(t.Context(), claims, time.Minute))
	during := func(event func()) ([]string, error) {
		now, err := session(0).whileStopped(t.Context(), c.api, Request{}, claims, func() error { event(); return nil })
		return namesOf(now), err
	}

	_, err = during(func() { t.Error("the backup began while a database ran") })
	assert.ErrorContains(t, err, "the pod wiki/db-2 still uses")
	assert.Contains(t, c.text("clusters/wiki/db", "metadata.annotations"), "cnpg.io/hibernation:on")
	delete(c.objects, "pods/wiki/db-2")

	now, err := during(func() { c.addClaim("added/data", "added", "{}") })
	require.NoError(t, err)
	assert.Contains(t, now, "added/data", "which the backup must then hold")

	_, err = during(func() { c.add("pods/wiki/upgraded", "spec: {"+mountsData+"}") })
	assert.ErrorContains(t, err, "out of date already: the pod wiki/upgraded")

	require.NoError(t, c.api.Start(t.Context(), []string{"wiki"}))
	assert.Equal(t, "map[]", c.text("clusters/wiki/db", "metadata.annotations"))
}

func TestARebuildGoesOnWhenItsDestroyHasLeftNoNodeToReadTheShare(t *testing.T) {
	s := session(0)
	s.Settings.Platform.Backups.Enabled, s.Settings.Platform.Backups.Endpoint = true, "nfs://nas.test/export"
	s.Confirm = func(string) error { return nil }
	from, err := s.acceptLast(t.Context(), Request{Backup: "proven"}, "", true)
	require.NoError(t, err)
	assert.Equal(t, "proven", from)

	s.State.Cluster.Founding = &record.Founding{}
	_, err = s.acceptLast(t.Context(), Request{Backup: "unproven"}, "", true)
	assert.ErrorIs(t, err, bucket.ErrNoNode, "a cluster that is only off")
}

func TestALeftoverRebuildFromBuildsNoEmptyCluster(t *testing.T) {
	t.Setenv("PATH", "") // so that no Pulumi can run
	s := session(0)
	s.Settings.Recovery.HoldApps, s.Settings.Recovery.RebuildFrom = false, "long-ago"
	assert.ErrorContains(t, s.Rebuild(t.Context(), Request{}), "platform.backups is off", "it starts from the beginning")
}

func TestARebuildNamesEveryVolumeThatItGivesUp(t *testing.T) {
	c := newCluster(t, map[string]string{
		"schedules/velero/" + scheduleName: "spec: {template: {excludedNamespaces: [monitoring], labelSelector: {matchExpressions: [{key: scratch, operator: DoesNotExist}]}}}",
		"namespaces//restore-a":            "metadata: {labels: {" + notBackedUp + `: "true"}}`,
		"persistentvolumes//left":          "{spec: {claimRef: {namespace: gone, name: data}}, status: {phase: Released}}",
	})
	for name, labels := range map[string]string{
		"a/data": "", "restore-a/data": "", "a/skipped": "", "a/share": "", "monitoring/metrics": "", "a/cache": notBackedUp + `: "true"`, "a/scratch": "scratch: x", "a/db-2": "cnpg.io/instanceRole: replica",
	} {
		c.addClaim(name, strings.ReplaceAll(name, "/", "-"), "metadata: {labels: {"+labels+"}}")
	}
	merge(c.objects["persistentvolumes//a-share"], object{"spec": object{"nfs": object{"server": "nas.test"}}})
	keep, lost, err := claimsToKeep(t.Context(), c.api, Request{Skip: []string{"a/skipped"}})
	require.NoError(t, err)
	require.Len(t, keep, 1)
	assert.Equal(t, "data", keep[0].Name)
	assert.Equal(t, []string{"left, the Released volume of gone/data", "a/cache", "a/scratch", "a/skipped", "monitoring/metrics", "restore-a/data"}, lost)

	c.add("persistentvolumeclaims/a/pending", "{}")
	_, _, err = claimsToKeep(t.Context(), c.api, Request{})
	assert.ErrorContains(t, err, "--skip a/pending")
}

var encryptedSecrets = sync.OnceValue(func() string {
	secrets := `{"items": [` + chartSecret("wiki", "key") + "," + chartSecret("other", "key") + "," + chartSecret("new", "key") + "]}"
	return string(encrypt([]byte(secrets), password))
})
