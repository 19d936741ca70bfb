package diff

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/check/fixture"
	"coldstart/internal/render"
)

func TestAChartUpgradeShowsWhatItReallyChanges(t *testing.T) {
	load := func(version string) *render.Tree {
		dir := t.TempDir()
		require.NoError(t, fixture.Files{"cluster/a.yaml": "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: tea, namespace: shop}, " +
			"spec: {chart: {spec: {chart: brewer, version: " + version + "}}}}"}.Write(dir))
		loaded, err := render.Entry(dir, fixture.Entry)
		require.NoError(t, err)
		return loaded
	}
	renders := 0
	r := &Report{base: load("1.0.0"), head: load("2.0.0")}
	r.CompareCharts(t.Context(), func(_ context.Context, _ *render.Tree, release *render.Release) (objects []*render.Object, _ error) {
		renders++
		for _, text := range []string{
			fmt.Sprintf("{kind: ConfigMap, metadata: {name: steady, labels: {helm.sh/chart: %s}}, data: {random: r%d}}", release.ChartVersion, renders),
			"{kind: Pod, metadata: {name: brewer}, spec: {image: 'brewer:" + release.ChartVersion + "'}}",
			"{apiVersion: apps/v1, kind: Deployment, metadata: {name: brewer}, spec: {selector: {matchLabels: {v: v" + release.ChartVersion + "}}}}",
			"{apiVersion: batch/v1, kind: Job, metadata: {name: hook, annotations: {helm.sh/hook: pre-install}}, spec: {template: {v: v" + release.ChartVersion + "}}}",
			"{kind: PersistentVolumeClaim, metadata: {name: data-" + release.ChartVersion + "}}",
		} {
			body, err := render.ParseFields([]byte(text))
			require.NoError(t, err)
			objects = append(objects, render.NewObject(body, "templates/all.yaml"))
		}
		return objects, nil
	})
	require.Contains(t, r.Text(), "1 pruned, 3 changed, 1 added")
	require.Equal(t, []string{
		"Deployment/brewer (the chart of shop/tea): spec.selector is immutable. Keep it with the chart's values, or follow the chart's upgrade notes.",
	}, r.Rejections())
	require.Contains(t, r.Text(), "pruned: PersistentVolumeClaim/data-1.0.0 (the chart of shop/tea). Its volume is released.")
	require.Contains(t, r.Text(), "-  image: brewer:1.0.0\n+  image: brewer:2.0.0\n")
}
