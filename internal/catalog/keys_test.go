package catalog

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAChartCanComeFromARegistry(t *testing.T) {
	p := newProject(t)
	p.dev.Mirrors.Charts = "https://mirror.test"
	p.define("a", "chart: {repository: 'oci://registry.test/charts', name: x, version: 1.0.0}")
	p.render()
	got := p.build(p.dev)
	requireYAML(t, "{interval: 24h, type: oci, url: 'oci://registry.test/charts'}", got.at("apps-wave-0/HelmRepository/a/a", "spec"))
	assert.Equal(t, "x", got.at("apps-wave-0/HelmRelease/a/a", "spec", "chart", "spec", "chart"))
	require.Empty(t, check(p.dir, p.dev))
}

func TestACallbackMayUseTheAppsOwnScheme(t *testing.T) {
	p := newProject(t)
	p.define("a", web+"auth: {mode: oidc, redirects: [/back, 'org.example.app:///back']}")
	p.render()
	assert.Contains(t, p.build(p.dev).container("apps-login/Job/keycloak/app-a", "env", 4, "value"),
		`"redirectUris":["https://a.dev.example.com/back","org.example.app:///back"]`)
}
