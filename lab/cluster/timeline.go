package cluster

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"coldstart/lab/cluster/internal/kube"
)

const timelineFile = "timeline.json"

// Timeline is how Flux's first convergence went, and every failure since the lab started.
type Timeline struct {
	// Tiers are in the order they became Ready.
	Tiers    []TierTime `json:"tiers"`
	Failures []Failure  `json:"failures"`
}

// TierTime times a tier's first success.
type TierTime struct {
	Name string `json:"name"`
	// IdleSeconds passed between the tier existing with all its dependencies Ready, and Flux starting on it.
	IdleSeconds float64 `json:"idleSeconds"`
	// Seconds passed from then until it was Ready.
	Seconds float64 `json:"seconds"`
}

// Failure is a failed attempt at a Kustomization or HelmRelease. Identical ones are listed once.
type Failure struct {
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// ReadTimeline reads what Run has recorded in its Dir so far.
func ReadTimeline(dir string) (Timeline, error) {
	var t Timeline
	text, err := os.ReadFile(filepath.Join(dir, timelineFile))
	if err != nil {
		return t, err
	}
	err = json.Unmarshal(text, &t)
	return t, err
}

type kustomization = kube.Object[struct {
	DependsOn []named `json:"dependsOn"`
}, fluxStatus]

var kustomizations = kube.Custom[kustomization]("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "kustomizations")

type recorder struct {
	dir string
	// When each tier was first seen, first seen being worked on, and first seen Ready.
	created, started, ready map[string]time.Time

	mu       sync.Mutex
	timeline Timeline
}

func newRecorder(dir string) *recorder {
	return &recorder{
		dir: dir, created: map[string]time.Time{}, started: map[string]time.Time{}, ready: map[string]time.Time{},
		timeline: Timeline{Tiers: []TierTime{}, Failures: []Failure{}},
	}
}

// reconcile cannot miss a failure: one stays in the status until the retry, seconds later at the soonest.
func (r *recorder) reconcile(p *kube.Pass) {
	now := time.Now()
	first := func(times map[string]time.Time, name string) bool {
		_, seen := times[name]
		if !seen {
			times[name] = now
		}
		return !seen
	}
	for _, k := range kustomizations.All(p) {
		first(r.created, k.Name)
		ready := meta.FindStatusCondition(k.Status.Conditions, "Ready")
		// Waiting for a dependency or for the first clone is not an attempt.
		if ready == nil || ready.Reason == "DependencyNotReady" || strings.HasPrefix(ready.Message, "Source is not ready") {
			continue
		}
		first(r.started, k.Name)
		if ready.Status == "False" {
			r.fail(p, Failure{kustomizations.Kind, k.Name, ready.Reason, ready.Message})
		}
		if ready.Status == "True" && first(r.ready, k.Name) {
			free := r.created[k.Name]
			for _, dependency := range k.Spec.DependsOn {
				if r.ready[dependency.Name].After(free) {
					free = r.ready[dependency.Name]
				}
			}
			r.update(p, func(t *Timeline) bool {
				t.Tiers = append(t.Tiers, TierTime{k.Name, seconds(r.started[k.Name].Sub(free)), seconds(now.Sub(r.started[k.Name]))})
				return true
			})
		}
	}
}

func seconds(d time.Duration) float64 { return float64(max(d, 0).Milliseconds()/100) / 10 }

func (r *recorder) fail(p *kube.Pass, f Failure) {
	r.update(p, func(t *Timeline) bool {
		known := slices.Contains(t.Failures, f)
		if !known {
			t.Failures = append(t.Failures, f)
		}
		return !known
	})
}

func (r *recorder) update(p *kube.Pass, change func(*Timeline) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !change(&r.timeline) {
		return
	}
	file := filepath.Join(r.dir, timelineFile)
	text, err := json.MarshalIndent(r.timeline, "", "  ")
	if p.OK(err) && p.OK(os.WriteFile(file+".new", text, 0o644)) {
		p.OK(os.Rename(file+".new", file))
	}
}
