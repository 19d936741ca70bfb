//go:build realtools

package tiers_test

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// alertCase is one series, and its values over 27 hours with the fault and without it.
type alertCase struct{ Series, Faulty, Healthy string }

// These are the parts of promtool's format for unit tests.
type (
	ruleTests struct {
		RuleFiles []string   `json:"rule_files"`
		Interval  string     `json:"evaluation_interval"`
		Tests     []ruleTest `json:"tests"`
	}
	ruleTest struct {
		Interval string      `json:"interval"`
		Input    []series    `json:"input_series"`
		Queries  []queryTest `json:"promql_expr_test"`
	}
	series struct {
		Series string `json:"series"`
		Values string `json:"values"`
	}
	queryTest struct {
		Expr    string          `json:"expr"`
		At      string          `json:"eval_time"`
		Samples []queriedSample `json:"exp_samples"`
	}
	queriedSample struct {
		Labels string `json:"labels"`
		Value  int    `json:"value"`
	}
)

func writeYAML(t *testing.T, value any) string {
	t.Helper()
	text, err := yaml.Marshal(value)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(file, text, 0o600))
	return file
}

func run(t *testing.T, program string, args ...string) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	assert.NoError(t, err, "%s", out)
}

// shippedAlerts returns a rule file for each PrometheusRule, and the names of their alerts.
func shippedAlerts(t *testing.T) (files, names []string) {
	t.Helper()
	for _, o := range ofKind(render(t, combination(t, allOn)), "PrometheusRule") {
		var rule struct {
			Spec struct {
				Groups []struct{ Rules []struct{ Alert string } }
			}
		}
		require.NoError(t, yaml.Unmarshal([]byte(o.text), &rule))
		for _, group := range rule.Spec.Groups {
			for _, r := range group.Rules {
				names = append(names, r.Alert)
			}
		}
		files = append(files, writeYAML(t, o.at("spec")))
	}
	return files, names
}

func TestEachAlertFiresOnItsFaultAndNotWithoutIt(t *testing.T) {
	text, err := os.ReadFile("testdata/alerts.yaml")
	require.NoError(t, err)
	var cases map[string][]alertCase
	require.NoError(t, yaml.UnmarshalStrict(text, &cases))
	files, names := shippedAlerts(t)
	require.ElementsMatch(t, names, slices.Collect(maps.Keys(cases)), "each alert needs a case in testdata/alerts.yaml")

	tests := ruleTests{RuleFiles: files, Interval: "5m"}
	for _, name := range names {
		var faulty, healthy []series
		for _, c := range cases[name] {
			faulty, healthy = append(faulty, series{c.Series, c.Faulty}), append(healthy, series{c.Series, c.Healthy})
		}
		firing := fmt.Sprintf(`count(ALERTS{alertname=%q, alertstate="firing"}) or vector(0)`, name)
		for count, input := range [][]series{healthy, faulty} {
			tests.Tests = append(tests.Tests, ruleTest{"5m", input, []queryTest{{firing, "27h", []queriedSample{{"{}", count}}}}})
		}
	}
	promtool := tool(t, "promtool")
	run(t, promtool, append([]string{"check", "rules"}, files...)...)
	run(t, promtool, "test", "rules", writeYAML(t, tests))
}

const monitoringRelease = "HelmRelease/monitoring/kube-prometheus-stack"

func TestPrometheusAcceptsOurScrapeJobs(t *testing.T) {
	jobs := find(t, render(t, combination(t, allOn)), monitoringRelease).at("spec.values.prometheus.prometheusSpec.additionalScrapeConfigs")
	require.NotEmpty(t, jobs)
	for _, job := range jobs.([]any) {
		delete(job.(map[string]any), "kubernetes_sd_configs") // Debian builds promtool without it.
	}
	run(t, tool(t, "promtool"), "check", "config", writeYAML(t, map[string]any{"scrape_configs": jobs}))
}

func TestAlertmanagerSendsEachAlertToTheWebhook(t *testing.T) {
	amtool := tool(t, "amtool")
	config := find(t, render(t, combination(t, allOn)), monitoringRelease).at("spec.values.alertmanager.config").(map[string]any)
	if os.Getenv("COLDSTART_UPSTREAM") != "" {
		merge(config, object{fields: loadChart(t, "kube-prometheus-stack").defaults}.at("alertmanager.config").(map[string]any))
	}
	file := writeYAML(t, config)
	run(t, amtool, "check-config", file)

	receivers := map[string]string{"Watchdog": "null", "InfoInhibitor": "null"}
	_, names := shippedAlerts(t)
	for _, name := range names {
		receivers[name] = "webhook"
	}
	for name, receiver := range receivers {
		run(t, amtool, "config", "routes", "test", "--config.file="+file, "--verify.receivers="+receiver, "alertname="+name)
	}
}
