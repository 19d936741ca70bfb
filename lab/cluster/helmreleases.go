package cluster

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"coldstart/lab/cluster/internal/helm"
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
		Values     helm.Values `json:"values"`
		ValuesFrom []struct {
			named
			ValuesKey  string `json:"valuesKey"`
			TargetPath string `json:"targetPath"`
			Optional   bool   `json:"optional"`
		} `json:"valuesFrom"`
		PostRenderers []helm.PostRenderer `json:"postRenderers"`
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

// attempt is one install or upgrade.
type attempt struct {
	digest    string
	started   time.Time
	installed helm.Installed
	err       error
}

func newHelmController(s *session) *helmController {
	return &helmController{session: s, attempts: map[types.UID]*attempt{}}
}

func releaseOf(hr *helmRelease) helm.Release {
	name := hr.Name
	if hr.Spec.TargetNamespace != "" {
		name = hr.Spec.TargetNamespace + "-" + name
	}
	return helm.Release{
		Name:             cmp.Or(hr.Spec.ReleaseName, name),
		Namespace:        cmp.Or(hr.Spec.TargetNamespace, hr.Namespace),
		StorageNamespace: cmp.Or(hr.Spec.StorageNamespace, hr.Namespace),
	}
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
			if (hr.Spec.Suspend || p.OK(releaseOf(hr).Uninstall(p, p.Client))) && p.OK(helmCharts.Delete(p, p.Client, chart.Namespace, chart.Name, metav1.DeleteOptions{})) {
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
			report("SourceNotReady", fmt.Errorf("HelmChart %s is not ready%s", chartOf(hr).Name, chartProblem(chart)))
		}
		return
	}
	values, err := composeValues(p, hr)
	if err != nil {
		report("ValuesFailed", err)
		return
	}
	text, _ := json.Marshal([]any{releaseOf(hr), chart.Spec.Chart, chart.Status.Artifact.Revision, values, hr.Spec.PostRenderers}) // all of it came from JSON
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
	if a == nil || a.digest != digest || a.err != nil && time.Since(a.started) > helmRetry {
		a = &attempt{digest: digest, started: time.Now()}
		a.installed, a.err = h.install(p, hr, chart.Status.Artifact.URL, values)
		h.attempts[hr.UID] = a
	}
	status.Digest = digest
	if a.err != nil {
		p.After(helmRetry)
		report("InstallFailed", a.err)
		return
	}
	for _, object := range a.installed.Objects {
		problem := unready(p, object.GetKind(), object.GetNamespace(), object.GetName())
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

func chartProblem(chart *helmChart) string {
	if chart != nil {
		for _, c := range chart.Status.Conditions {
			if c.Type == "Ready" {
				return ": " + c.Message
			}
		}
	}
	return ""
}

func composeValues(p *kube.Pass, hr *helmRelease) (helm.Values, error) {
	values := helm.Values{}
	for _, from := range hr.Spec.ValuesFrom {
		key := cmp.Or(from.ValuesKey, "values.yaml")
		data, err := reference{from.Kind == "Secret", from.Name, &from.Optional, []string{key}}.read(p, hr.Namespace)
		if err != nil {
			return nil, fmt.Errorf("could not resolve chart values reference: %w", err)
		}
		var layer helm.Values
		if text, found := data[key]; found && from.TargetPath != "" {
			var value any = text
			for _, step := range slices.Backward(strings.Split(from.TargetPath, ".")) {
				layer = helm.Values{step: value}
				value = layer
			}
		} else if err := yaml.Unmarshal([]byte(text), &layer); err != nil {
			return nil, fmt.Errorf("%s %s, key %s: %w", from.Kind, from.Name, key, err)
		}
		values = helm.Merge(values, layer)
	}
	return helm.Merge(values, hr.Spec.Values), nil
}

func (h *helmController) install(p *kube.Pass, hr *helmRelease, url string, values helm.Values) (helm.Installed, error) {
	request, err := http.NewRequestWithContext(p, http.MethodGet, url, nil)
	if err != nil {
		return helm.Installed{}, err
	}
	transport := &http.Transport{DisableKeepAlives: true}
	if h.RealK3s {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return h.dialArtifacts(ctx, p) }
	}
	response, err := (&http.Client{Timeout: time.Minute, Transport: transport}).Do(request)
	if err != nil {
		return helm.Installed{}, err
	}
	defer func() { _ = response.Body.Close() }()
	chart, err := helm.Load(response.Body)
	if err != nil {
		return helm.Installed{}, fmt.Errorf("%s (%s): %w", url, response.Status, err)
	}
	chart.Helm = h.Tools.Helm
	// Policies tell who made an object, so Helm must act under the controller's name.
	client, err := p.Client.As(kube.ServiceAccount("flux-system", "helm-controller"))
	if err != nil {
		return helm.Installed{}, err
	}
	release := releaseOf(hr)
	if hr.Spec.Install.CreateNamespace {
		if err := kube.Namespaces.CreateAs(p, "", &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: release.Namespace}}); err != nil {
			return helm.Installed{}, err
		}
	}
	return release.Install(p, client, chart, values, hr.Spec.PostRenderers...)
}
