package cluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"coldstart/lab/cluster/internal/kube"
	"coldstart/lab/internal/images"
)

const (
	fluxFinalizer = "finalizers.fluxcd.io"
	helmRetry     = 10 * time.Second
)

type (
	helmRelease = kube.Object[helmReleaseSpec, helmReleaseStatus]

	helmReleaseSpec struct {
		Chart struct {
			Spec helmChartSpec `json:"spec"`
		} `json:"chart"`
		ReleaseName      string          `json:"releaseName"`
		TargetNamespace  string          `json:"targetNamespace"`
		StorageNamespace string          `json:"storageNamespace"`
		DependsOn        []named         `json:"dependsOn"`
		Suspend          bool            `json:"suspend"`
		Timeout          metav1.Duration `json:"timeout"`
		Install          struct {
			CreateNamespace bool `json:"createNamespace"`
			DisableWait     bool `json:"disableWait"`
		} `json:"install"`
		Values     json.RawMessage `json:"values"`
		ValuesFrom []struct {
			named
			ValuesKey  string `json:"valuesKey"`
			TargetPath string `json:"targetPath"`
			Optional   bool   `json:"optional"`
		} `json:"valuesFrom"`
		PostRenderers []struct {
			Kustomize map[string]json.RawMessage `json:"kustomize"`
		} `json:"postRenderers"`
	}
	helmReleaseStatus struct {
		fluxStatus
		// Digest covers the chart and values last tried.
		Digest string `json:"lastAttemptedConfigDigest,omitempty"`
	}

	fluxStatus struct {
		ObservedGeneration int64 `json:"observedGeneration"`
		conditioned
	}

	helmChart = kube.Object[helmChartSpec, struct {
		fluxStatus
		Artifact *struct {
			URL      string `json:"url"`
			Revision string `json:"revision"`
		} `json:"artifact"`
	}]
	helmChartSpec struct {
		Chart     string `json:"chart"`
		Version   string `json:"version,omitempty"`
		Interval  string `json:"interval"`
		SourceRef named  `json:"sourceRef"`
	}
)

var (
	helmReleases = kube.Custom[helmRelease]("helm.toolkit.fluxcd.io/v2", "HelmRelease", "helmreleases")
	helmCharts   = kube.Custom[helmChart]("source.toolkit.fluxcd.io/v1", "HelmChart", "helmcharts")
)

func (s fluxStatus) current(object metav1.Object) bool {
	return s.ObservedGeneration == object.GetGeneration() && s.is("Ready")
}

// helmController stands in for Flux's. The real source-controller fetches its charts.
type helmController struct {
	*session
	attempts map[types.UID]*attempt
}

// attempt is one install or upgrade. Its results may be read once it is done.
type attempt struct {
	digest  string
	started time.Time
	done    atomic.Bool
	objects []*unstructured.Unstructured
	err     error
}

func newHelmController(s *session) *helmController {
	return &helmController{session: s, attempts: map[types.UID]*attempt{}}
}

func chartOf(hr *helmRelease) *helmChart {
	chart := &helmChart{Spec: hr.Spec.Chart.Spec}
	chart.Name, chart.Namespace = hr.Namespace+"-"+hr.Name, cmp.Or(chart.Spec.SourceRef.Namespace, hr.Namespace)
	chart.Spec.SourceRef.Namespace, chart.Spec.Interval = "", cmp.Or(chart.Spec.Interval, "1h")
	return chart
}

func (h *helmController) reconcile(p *kube.Pass) {
	if pod := running(p, "helm-controller"); pod == nil || h.RealK3s && !images.StandsIn(pod) {
		return
	}
	releases := helmReleases.All(p)
	for _, hr := range releases { // first, so that source-controller fetches while we install
		if hr.DeletionTimestamp == nil && hr.Spec.Chart.Spec.Chart != "" {
			helmCharts.Ensure(p, chartOf(hr))
		}
	}
	for _, hr := range releases {
		switch {
		case hr.DeletionTimestamp != nil:
			chart := chartOf(hr)
			if (hr.Spec.Suspend || p.OK(h.uninstall(p, hr))) && p.OK(helmCharts.Delete(p, p.Client, chart.Namespace, chart.Name, metav1.DeleteOptions{})) {
				setFinalizers(p, hr, nil)
			}
		case hr.Spec.Suspend:
		case slices.Contains(hr.Finalizers, fluxFinalizer) || setFinalizers(p, hr, []string{fluxFinalizer}):
			h.release(p, hr)
		}
	}
}

func setFinalizers(p *kube.Pass, hr *helmRelease, finalizers []string) bool {
	return p.Once("finalizers of "+string(hr.UID), finalizers, func() error {
		return helmReleases.Patch(p, p.Client, hr.Namespace, hr.Name, map[string]map[string][]string{"metadata": {"finalizers": finalizers}})
	})
}

func (h *helmController) release(p *kube.Pass, hr *helmRelease) {
	status := helmReleaseStatus{Digest: hr.Status.Digest}
	report := func(reason string, problem error) {
		ready := condition(hr, "Ready", problem)
		ready.Reason, ready.Message = reason, cmp.Or(ready.Message, "installed by the lab's stand-in for helm-controller")
		status.ObservedGeneration, status.Conditions = hr.Generation, []metav1.Condition{ready}
		if problem != nil {
			status.Conditions = append(status.Conditions, condition(hr, "Reconciling", nil))
		}
		if strings.HasSuffix(reason, "Failed") {
			h.recorder.fail(p, Failure{helmReleases.Kind, hr.Namespace + "/" + hr.Name, reason, problem.Error()})
		}
		helmReleases.SetStatus(p, hr, status)
	}

	if hr.Spec.Chart.Spec.Chart == "" {
		report("ArtifactFailed", errors.New("the lab installs only charts from a HelmRepository, not a chartRef"))
		return
	}
	chart := helmCharts.Find(p, chartOf(hr).Namespace, chartOf(hr).Name)
	if chart == nil || !chart.Status.current(chart) || chart.Status.Artifact == nil {
		if !hr.Status.current(hr) {
			report("SourceNotReady", fmt.Errorf("HelmChart %s is not ready: %s", chartOf(hr).Name, cmp.Or(chart, &helmChart{}).Status.problem("Ready")))
		}
		return
	}
	values, err := composeValues(p, hr)
	if err != nil {
		report("ValuesFailed", err)
		return
	}
	text, _ := json.Marshal([]any{releaseFlags(hr), chart.Spec.Chart, chart.Status.Artifact.Revision, values, hr.Spec.PostRenderers}) // all of it came from JSON
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(text))
	// Like the real controller, it does not look at the pods of a release that once became ready.
	if hr.Status.Digest == digest && hr.Status.is("Ready") {
		report("InstallSucceeded", nil)
		return
	}
	for _, ref := range hr.Spec.DependsOn {
		if other := helmReleases.Find(p, cmp.Or(ref.Namespace, hr.Namespace), ref.Name); other == nil || !other.Status.current(other) {
			report("DependencyNotReady", fmt.Errorf("dependency '%s/%s' is not ready", cmp.Or(ref.Namespace, hr.Namespace), ref.Name))
			return
		}
	}

	a := h.attempts[hr.UID]
	if a == nil || a.done.Load() && (a.digest != digest || a.err != nil && time.Since(a.started) > helmRetry) {
		a = &attempt{digest: digest, started: time.Now()}
		h.attempts[hr.UID] = a
		h.workers.Go(func() {
			a.objects, a.err = h.install(p, hr, chart.Status.Artifact.URL, values)
			a.done.Store(true)
			p.Wake()
		})
	}
	if !a.done.Load() {
		report("Progressing", errors.New("running Helm"))
		return
	}
	status.Digest = digest
	if a.err != nil {
		p.After(helmRetry)
		report("InstallFailed", a.err)
		return
	}
	for _, object := range a.objects {
		problem := unready(p, object.GetKind(), cmp.Or(object.GetNamespace(), hr.Spec.TargetNamespace, hr.Namespace), object.GetName())
		if problem == nil || hr.Spec.Install.DisableWait {
			continue
		}
		if left := cmp.Or(hr.Spec.Timeout.Duration, 5*time.Minute) - time.Since(a.started); left > 0 {
			p.After(left)
			report("Progressing", problem)
		} else {
			report("InstallFailed", fmt.Errorf("timeout waiting for: %w", problem))
		}
		return
	}
	report("InstallSucceeded", nil)
}
