package check

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/check/fixture"
	"coldstart/internal/finding"
	"coldstart/internal/render"
)

// aliasBomb expands to a billion values.
func aliasBomb() string {
	text := "a0: &a0 [x]"
	for i := 1; i <= 9; i++ {
		text += fmt.Sprintf(", a%d: &a%d [%s]", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	return text
}

func TestInputPastALimitIsRefused(t *testing.T) {
	multiplying := fixture.Files{"app/kustomization.yaml": "resources: [../0]", "30/kustomization.yaml": "resources: [a.yaml]", "30/a.yaml": configMap("a", "")}
	for i := range 30 {
		multiplying[fmt.Sprintf("%d/kustomization.yaml", i)] = "resources: [left, right]"
		for _, side := range []string{"left", "right"} {
			multiplying[fmt.Sprintf("%d/%s/kustomization.yaml", i, side)] = fmt.Sprintf("{namePrefix: %s, resources: [../../%d]}", side, i+1)
		}
	}
	const aliases = "aliases that expand beyond the limit of 100000 values"
	for name, c := range map[string]struct {
		files fixture.Files
		want  string
	}{
		"a large file":               {fixture.Files{"app/a.yaml": strings.Repeat("#", render.MaxFileSize+1)}, "app/a.yaml is larger than the limit of 16 MiB"},
		"many documents":             {fixture.Files{"app/a.yaml": strings.Repeat("\n---", 10_001)}, "more than the limit of 10000 documents"},
		"aliases in a manifest":      {fixture.Files{"app/a.yaml": configMap("a", aliasBomb())}, aliases},
		"aliases in a kustomization": {fixture.Files{"app/kustomization.yaml": "{" + aliasBomb() + "}"}, aliases},
		"aliases in a patch":         {fixture.Files{"app/kustomization.yaml": "patches: [{patch: '{" + aliasBomb() + "}'}]"}, aliases},
		"an alias of itself":         {fixture.Files{"app/a.yaml": configMap("a", "a: &a [*a]")}, aliases},
		"a folder in itself":         {fixture.Files{"app/kustomization.yaml": "resources: [.]"}, "the folder app includes itself"},
		"folders in each other":      {fixture.Files{"app/kustomization.yaml": "resources: [../b]", "b/kustomization.yaml": "resources: [../app]"}, "the folder app includes itself"},
		"folders that multiply":      {multiplying, "more than the limit of 10000 documents"},
		"a tier that breeds": {fixture.Files{"app/t.yaml": tier(`"${N:=x}a"`, "./app", `postBuild: {substitute: {N: "${N:=x}a"}}`)},
			"includes itself without end"},
	} {
		t.Run(name, func(t *testing.T) {
			c.files["cluster/t.yaml"] = tier("app", "./app", "postBuild: {substituteStrategy: Always}")
			findings := checkFlux(t, c.files)
			require.Len(t, findings, 1)
			require.Equal(t, finding.BuildFailed, findings[0].Rule)
			require.ErrorContains(t, findings.Err(), c.want)
		})
	}
}

func TestNothingOutsideTheRepositoryIsRead(t *testing.T) {
	dir := write(t, fixture.Files{"outside/kustomization.yaml": "resources: [a.yaml]", "outside/a.yaml": configMap("a", "")})
	repo := filepath.Join(dir, "repo")
	require.NoError(t, fixture.Files{"cluster/t.yaml": tier("app", "./app", "")}.Write(repo))
	require.NoError(t, os.Symlink(filepath.Join(dir, "outside"), filepath.Join(repo, "link")))
	for kustomization, want := range map[string]string{
		"resources: [../../outside]":                                      "outside the repository",
		"resources: [" + filepath.Join(dir, "outside") + "]":              "outside the repository",
		"configMapGenerator: [{name: a, files: [../../outside/a.yaml]}]":  "outside the repository",
		"patches: [{path: " + filepath.Join(dir, "outside/a.yaml") + "}]": "outside the repository",
		"resources: [../link]":                                            "symbolic link",
		"resources: [../link/a.yaml]":                                     "symbolic link",
	} {
		require.NoError(t, fixture.Files{"app/kustomization.yaml": kustomization}.Write(repo))
		findings, err := Flux(repo, fixture.Entry)
		require.NoError(t, err)
		require.ErrorContains(t, findings.Err(), want, kustomization)
	}
}

func TestNoURLIsFetchedAndNoneIsPassedInSilence(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	const plugin = "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: URL}"
	for _, field := range []string{
		"bases: [URL]", "components: [URL]", "crds: [URL]", "configurations: [URL]", "openapi: {path: URL}",
		"patches: [{path: URL}]", "patchesStrategicMerge: [URL]", "patchesJson6902: [{path: URL, target: {name: a}}]", "replacements: [{path: URL}]",
		"configMapGenerator: [{name: g, files: [URL]}]", "configMapGenerator: [{name: g, files: [key=URL]}]", "secretGenerator: [{name: g, env: URL}]",
		"generators: [URL]", "validators: [URL]", "transformers: [plugin/p.yaml]", "transformers: [plugin]", "transformers: ['" + plugin + "']",
	} {
		url := strings.NewReplacer("URL", strings.Replace(server.URL, "://", "://user:hunter2@", 1)+"/a/b.yaml")
		findings := checkFlux(t, fixture.Files{
			"cluster/t.yaml": tier("app", "./app", ""), "app/a.yaml": configMap("a", ""),
			"app/kustomization.yaml": url.Replace("namespace: default\nresources: [a.yaml]\n" + field),
			"app/plugin/p.yaml":      url.Replace(plugin), "app/plugin/kustomization.yaml": "resources: [p.yaml]",
		})
		require.Zero(t, requests.Load(), field)
		require.Len(t, findings, 1, field)
		require.Equal(t, finding.UnreadSource, findings[0].Rule, field)
		require.NotContains(t, findings[0].Message, "hunter2")
	}
}

func TestABuildErrorDoesNotQuoteASecret(t *testing.T) {
	const secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: hunter2}}"
	for _, files := range []fixture.Files{
		{"app/kustomization.yaml": "secretGenerator: [{name: s, literals: [hunter2]}]"},
		{"app/kustomization.yaml": "secretGenerator: [{name: s, literals: [a=hunter2, a=hunter2]}]"},
		{"app/kustomization.yaml": "secretGenerator: [{name: s, envs: [e]}]", "app/e": "hunter2 \xff=x"},
		{"app/kustomization.yaml": "secretGenerator: [{name: s, literals: hunter2}]"},
		{"app/kustomization.yaml": "patches: [{patch: '" + secret + "'}]"},
		{"app/kustomization.yaml": "patches: [{patch: 'password: hunter2'}]"},
		{"app/kustomization.yaml": "patches: [{path: p.yaml}]", "app/p.yaml": "stringData:\n  password: hunter2\n"},
		{"app/s.yaml": strings.Replace(secret, "name: s", "", 1)},
		{"app/s.yaml": "hunter2"},
		{"app/s.yaml": secret, "app/t.yaml": secret},
	} {
		files["cluster/t.yaml"] = tier("app", "./app", "")
		findings := checkFlux(t, files)
		require.Error(t, findings.Err(), files)
		require.NotContains(t, lines(findings), "hunter2")
		t.Log(lines(findings))
	}
}
