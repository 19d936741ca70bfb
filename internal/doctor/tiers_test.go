package doctor

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/internal/kube"
)

type dependency = struct{ Namespace, Name string }

func tier(f *Facts, name string) *kube.Object {
	return &f.Cluster.Tiers[slices.IndexFunc(f.Cluster.Tiers, func(k kube.Object) bool { return k.Name == name })]
}

// hold gives a tier a status, and makes all that depend on it wait, as Flux would.
func hold(f *Facts, name, status, reason, message string) *kube.Object {
	k := tier(f, name)
	k.Status.Conditions = []metav1.Condition{{Type: "Ready", Status: metav1.ConditionStatus(status), Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(now.Add(-time.Minute))}}
	for _, other := range f.Cluster.Tiers {
		if other.Ready().Status == "True" && slices.Contains(other.Spec.DependsOn, dependency{Name: name}) {
			hold(f, other.Name, "False", "DependencyNotReady", "dependency is not ready")
		}
	}
	return k
}

func crashing(namespace, name string) corev1.Pod {
	return decode[corev1.Pod](`{"metadata": {"namespace": %q, "name": %q},
		"status": {"containerStatuses": [{"name": "sidecar"}, {"name": "main", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}}`, namespace, name)
}

func release(tier, name, ready, message string) kube.Object {
	o := object(name, ready, message)
	o.Namespace, o.Labels = name, map[string]string{"kustomize.toolkit.fluxcd.io/name": tier}
	return o
}

// attempts is a tier's history at the commit "old".
func attempts(results ...string) (history []kube.Attempt) {
	for _, result := range results {
		history = append(history, decode[kube.Attempt](`{"lastReconciledStatus": %q, "metadata": {"revision": "old"}}`, result))
	}
	return history
}

func fetched(f *Facts, revision string, ago time.Duration) {
	artifact := &f.Cluster.Source[0].Status.Artifact
	artifact.Revision, artifact.LastUpdateTime = revision, now.Add(-ago)
}

func TestFlux(t *testing.T) {
	platform, wave := one("error stuck-tier platform"), one("error stuck-tier apps-wave-1")
	busy := func(f *Facts, name string) *kube.Object {
		return hold(f, name, "Unknown", "Progressing", "Reconciliation in progress")
	}
	examine(t, healthy, []scenario{
		{"variables that differ, are missing or are extra", func(f *Facts) {
			vars := f.Cluster.Vars[0].Data
			vars["K3S_API_HOST"], vars["MINE"] = "192.168.7.10", ""
			delete(vars, "DOMAIN")
		}, one("warning cluster-vars cluster-vars"), []string{`K3S_API_HOST is "192.168.7.10", not "` + vip, "DOMAIN is missing", "MINE is not the stack's"}},
		{"the backup folder that the program adds is no difference", func(f *Facts) {
			f.BackupFolder = "20300101-000000"
			f.Cluster.Vars[0].Data["BACKUP_PREFIX"] = "velero/lab/20300101-000000"
		}, nil, nil},
		{"tiers that a restore holds are not to be resumed", func(f *Facts) {
			f.Settings.Recovery.HoldApps, hold(f, "apps-wave-0", "", "", "").Spec.Suspend = true, true
		}, one("warning unfinished-update recovery.holdApps"), one("restore volumes")},
		{"no variables explain a failed build", func(f *Facts) {
			f.Cluster.Vars = []corev1.ConfigMap{}
			hold(f, "cilium", "False", "BuildFailed", "substitute from 'ConfigMap/cluster-vars' error")
		}, one("error cluster-vars cluster-vars"), one("pulumi refresh --target '**::cluster/flux-vars'")},
		{"a dead controller, though every tier still says Ready", func(f *Facts) { f.Cluster.Controllers[0].Status.AvailableReplicas = 0 },
			one("error flux-controller flux-system"), one("kustomize-controller")},
		{"a failed fetch explains the tiers without a source", func(f *Facts) {
			f.Cluster.Source[0] = object("flux-system", "False", "knownhosts: key mismatch")
			hold(f, "cilium", "False", "ArtifactFailed", "Source artifact not found")
		}, one("error git-source git.url"), one("key mismatch")},

		{"only the first of a chain is named", func(f *Facts) {
			hold(f, "platform", "False", "ReconciliationFailed", `no matches for kind "CDI"`)
		},
			platform, []string{`no matches for kind "CDI"`, "tiers wait behind it", "coldstart check --stack lab"}},
		{"two unrelated faults are both named", func(f *Facts) {
			hold(f, "gateway", "False", "BuildFailed", "variable not set")
			hold(f, "apps-secrets", "False", "BuildFailed", "decryption failed")
		}, []string{"error stuck-tier apps-secrets", "error stuck-tier gateway"}, []string{"ageKey", "brings the variables"}},
		{"a tier at its routine check is not stuck", func(f *Facts) { busy(f, "platform") }, nil, nil},
		{"one that stays busy is", func(f *Facts) {
			busy(f, "platform").Status.Conditions[0].LastTransitionTime.Time = now.Add(-9 * time.Minute)
		},
			one("warning stuck-tier platform"), one("9 minutes")},
		{"a retry does not hide the last failure", func(f *Facts) {
			busy(f, "platform").Status.History = attempts("HealthCheckFailed", "ReconciliationSucceeded")
			const event = `{"involvedObject": {"name": %q}, "message": %q, "lastTimestamp": "2029-12-31T23:%d:00Z"}`
			f.Cluster.Warnings = []corev1.Event{
				decode[corev1.Event](event, "platform", "timeout waiting for CDI", 40), decode[corev1.Event](event, "platform", "older", 20), decode[corev1.Event](event, "gateway", "other", 50),
			}
		}, platform, one("timeout waiting for CDI")},
		{"a failure that was overcome is forgotten", func(f *Facts) {
			busy(f, "platform").Status.History = attempts("ReconciliationSucceeded", "HealthCheckFailed")
		}, nil, nil},
		{"an earlier commit's failure is not reported as current", func(f *Facts) {
			busy(f, "platform").Status.History = attempts("HealthCheckFailed")
			fetched(f, "new", 25*time.Second)
		}, one("unknown stuck-tier platform"), one("earlier commit")},
		{"nor before Flux has begun on the new one", func(f *Facts) {
			hold(f, "platform", "False", "BuildFailed", "broken").Status.LastAttemptedRevision = "old"
			fetched(f, "new", time.Second)
		}, one("unknown stuck-tier platform"), nil},
		{"but the latest commit's is", func(f *Facts) {
			busy(f, "platform").Status.History = attempts("HealthCheckFailed")
			fetched(f, "old", time.Second)
		}, platform, nil},
		{"and so is a new commit that takes long", func(f *Facts) {
			busy(f, "platform").Status.History = attempts("HealthCheckFailed")
			fetched(f, "new", 7*time.Minute)
		}, one("warning stuck-tier platform"), one("7 minutes")},
		{"a pod that admission denies", func(f *Facts) {
			busy(f, "apps-wave-1").Status.Inventory.Entries = []struct{ ID string }{{"wiki_wiki_apps_Deployment"}}
			const denied = `{"metadata": {"namespace": %q, "name": "wiki"}, "status": {"conditions": [{"type": "ReplicaFailure", "status": "True", "message": %q}]}}`
			f.Cluster.Deployments = []appsv1.Deployment{decode[appsv1.Deployment](denied, "other", "quota"), decode[appsv1.Deployment](denied, "wiki", "hostPath is forbidden")}
		}, wave, one("Deployment wiki/wiki, whose pods cannot be created: hostPath is forbidden")},
		{"the failed release is named", func(f *Facts) {
			busy(f, "platform")
			f.Cluster.Releases = []kube.Object{release("velero", "velero", "False", "other"), release("platform", "loki", "True", ""), release("platform", "kyverno", "False", "no such chart")}
		}, platform, one("HelmRelease kyverno/kyverno: no such chart")},
		{"and its pod, while Helm still waits", func(f *Facts) {
			busy(f, "platform")
			f.Cluster.Releases, f.Cluster.Pods = []kube.Object{release("platform", "kyverno", "Unknown", "")}, []corev1.Pod{crashing("kyverno", "kyverno-x")}
		}, platform, one("kubectl -n kyverno logs --previous kyverno-x -c main")},
		{"an app's crashing pod, and no one else's", func(f *Facts) {
			busy(f, "apps-wave-1").Status.Inventory.Entries = []struct{ ID string }{{"wiki_wiki_apps_Deployment"}}
			f.Cluster.Pods = []corev1.Pod{crashing("other", "wiki-1"), crashing("wiki", "debug"), crashing("wiki", "wiki-2")}
		}, wave, []string{"Deployment wiki/wiki, whose pod wiki-2 is in CrashLoopBackOff", "1 tier waits"}},
		{"a suspended tier hides no fault behind it", func(f *Facts) {
			tier(f, "platform").Spec.Suspend = true
			hold(f, "apps-wave-1", "False", "BuildFailed", "broken")
		}, []string{"error stuck-tier apps-wave-1", "warning stuck-tier platform"}, one("flux resume kustomization platform")},
		{"tiers that up never reached wait behind the stuck one", func(f *Facts) {
			hold(f, "platform", "False", "BuildFailed", "broken")
			f.Cluster.Tiers = slices.DeleteFunc(f.Cluster.Tiers, func(k kube.Object) bool { return k.Ready().Reason == "DependencyNotReady" })
		}, platform, nil},
		{"a deleted tier", func(f *Facts) {
			hold(f, "platform", "False", "", "")
			f.Cluster.Tiers = slices.DeleteFunc(f.Cluster.Tiers, func(k kube.Object) bool { return k.Name == "platform" })
		}, one("warning stuck-tier platform"), one("not in the cluster")},
		{"a dependency that exists nowhere", func(f *Facts) {
			hold(f, "gateway", "False", "DependencyNotReady", "").Spec.DependsOn = []dependency{{Name: "typo"}}
		}, one("error stuck-tier typo"), one("gateway depends on it")},
		{"a cycle is one finding", func(f *Facts) {
			hold(f, "apps-wave-1", "False", "DependencyNotReady", "").Spec.DependsOn = []dependency{{Name: "apps-wave-2"}}
		}, wave, one("depends on itself")},
	})
}

// In any graph, the findings are exactly the broken tiers with no broken one ahead of them.
func TestOnlyRootCausesAreReported(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	f := healthy(t)
	declared := f.Cluster.Tiers
	for range 200 {
		f.Cluster.Tiers = slices.Clone(declared)
		var want, got []string
		troubled := map[string]bool{}
		for i := range 10 {
			name, held := fmt.Sprint("extra-", i), false
			k := kube.Object{ObjectMeta: metav1.ObjectMeta{Name: name}}
			for j := range i {
				if need := fmt.Sprint("extra-", j); random.IntN(4) == 0 {
					k.Spec.DependsOn, held = append(k.Spec.DependsOn, dependency{Name: need}), held || troubled[need]
				}
			}
			ready, broken := metav1.Condition{Type: "Ready", Status: "True"}, random.IntN(4) == 0
			if broken {
				ready.Status, ready.Reason = "False", "BuildFailed"
			} else if held && random.IntN(2) == 0 { // or it has not reconciled again yet
				ready.Status, ready.Reason = "False", "DependencyNotReady"
			}
			if troubled[name] = broken || held; broken && !held {
				want = append(want, name)
			}
			k.Status.Conditions = []metav1.Condition{ready}
			f.Cluster.Tiers = slices.Insert(f.Cluster.Tiers, random.IntN(len(f.Cluster.Tiers)), k)
		}
		for _, finding := range Judge(f).Findings {
			got = append(got, finding.Object)
		}
		require.Equal(t, want, got)
	}
}
