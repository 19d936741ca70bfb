package charts

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/check"
	"coldstart/internal/check/fixture"
	"coldstart/internal/render"
)

func tier(name, spec string) string {
	return fmt.Sprintf("---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: %s, namespace: flux-system}\n"+
		"spec: {path: ./%[1]s, wait: true, sourceRef: {kind: GitRepository, name: flux-system}, %s}\n", name, spec)
}

func release(url, version, spec string) string {
	return fmt.Sprintf(`---
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts, namespace: shop}
spec: {url: %q}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: tea, namespace: shop}
spec: {chart: {spec: {chart: brewer, version: %q, sourceRef: {kind: HelmRepository, name: charts}}}, %s}
`, url, version, spec)
}

const kettle = "---\n{apiVersion: vessels.example.com/v1, kind: Kettle, metadata: {name: one, namespace: shop}, spec: {litres: 2}}\n"

// repository is one on disk, with a tier "operator" and a tier "objects" after it.
type repository struct {
	*testing.T
	dir string
}

func newRepository(t *testing.T, operator string) repository {
	r := repository{t, t.TempDir()}
	r.write("cluster/tiers.yaml", tier("operator", "")+tier("objects", "dependsOn: [{name: operator}]")+"---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")
	r.write(".coldstart-check.yaml", "before: {kinds: [gateway.networking.k8s.io, postgresql.cnpg.io]}")
	r.write("operator/all.yaml", operator)
	r.write("objects/all.yaml", kettle)
	return r
}

func (r repository) write(name, text string) {
	require.NoError(r, fixture.Files{name: text}.Write(r.dir))
}

// record does what the command does.
func (r repository) record(reader *Reader) (render.Inventory, error) {
	t, err := render.Entry(r.dir, fixture.Entry)
	require.NoError(r, err)
	f, problems, err := reader.Record(r.Context(), t, filepath.Join(r.dir, render.InventoryPath(fixture.Entry)))
	require.NoError(r, err)
	return f, errors.Join(problems...)
}

func (r repository) check() (text string) {
	findings, err := check.Flux(r.dir, fixture.Entry)
	require.NoError(r, err)
	for _, f := range findings {
		text += f.String() + "\n"
	}
	return text
}

func TestAChartIsReadFromEveryKindOfSource(t *testing.T) {
	s := serve(t)
	ociRepository := func(ref string) string {
		return "{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: c, namespace: shop}, spec: {url: 'oci://" + s.host() + "/oci/brewer', ref: " + ref + "}}\n" +
			"---\n{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: tea, namespace: shop}, spec: {chartRef: {kind: OCIRepository, name: c}}}"
	}
	for name, c := range map[string]struct{ operator, version string }{
		"an index":                  {release(s.URL+"/charts/", "1.0.0", ""), "1.0.0"},
		"a range in an index":       {release(s.URL+"/charts", "1.x", ""), "1.1.0"},
		"a registry":                {release("oci://"+s.host()+"/oci", "1.0.0", ""), "1.0.0"},
		"a range in a registry":     {release("oci://"+s.host()+"/oci", "", ""), "1.1.0"},
		"an OCIRepository":          {ociRepository("{tag: 1.0.0}"), "1.0.0"},
		"an OCIRepository by range": {ociRepository("{semver: '>=1.0.0'}"), "1.1.0"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepository(t, c.operator)
			require.Contains(t, r.check(), "unknown: Kettle/shop/one")
			f, err := r.record(s.reader(t))
			require.NoError(t, err)
			entry := f.Releases["shop/tea"]
			require.Equal(t, c.version, entry.Version)
			require.Equal(t, map[string]string{"vessels.example.com/Kettle": "v1"}, entry.CRDs)
			require.Empty(t, entry.Needs, "what a chart leaves out without its CRD is not needed")
			require.NotContains(t, f.Schemas["vessels.example.com/Kettle/v1"], "description")
			before := s.requests.Load()
			require.Empty(t, r.check())
			require.Equal(t, before, s.requests.Load(), "check is offline")
		})
	}
}

func TestWhatTheRecordLetsCheckTell(t *testing.T) {
	s := serve(t)
	route := func(name string, port int) string {
		return fmt.Sprintf("{apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute, metadata: {name: r, namespace: shop}, spec: {rules: [{backendRefs: [{name: %s, port: %d}]}]}}", name, port)
	}
	const rename = `postRenderers: [{kustomize: {patches: [{target: {kind: Service}, patch: '- {op: replace, path: /spec/ports/0/port, value: 81}'}]}}]`
	for _, c := range []struct{ spec, beside, objects, want string }{
		{"values: {replicas: 2}", "", route("tea-api", 80), ""},
		{"values: {replicas: many}", "", "", "error: HelmRelease/shop/tea in tier \"operator\" has values that brewer 1.0.0 refuses (brewer: - at '/replicas': got string, want integer)"},
		{"values: {replicas: many}, install: {disableSchemaValidation: true}", "", kettle, ""},
		{"values: {mode: soup}", "", "", "mode must be tea or coffee); correct them, and run `coldstart charts` [chart-values]"},
		{"values: {scrape: true}", "", "", "needs the CRD of monitoring.coreos.com/PodMonitor, which nothing installs"},
		{"", kettle, "", "error: Kettle/shop/one in tier \"operator\" needs its CRD, which comes from the chart of HelmRelease/shop/tea in the same tier"},
		{"install: {crds: Skip}", "", kettle, "needs the CRD of vessels.example.com/Kettle"},
		{"", "", strings.Replace(kettle, "litres: 2", "litres: two", 1), "spec.litres must be of type integer, not string"},
		{"", "", strings.Replace(kettle, "/v1", "/v2", 1), "is written as v2"},
		{"", "", strings.Replace(kettle, ", namespace: shop", "", 1), "has no namespace"},
		{"", "", route("tea", 80), "sends to Service/shop/tea, which nothing makes; did you mean tea-api?"},
		{"values: {database: true}", "", route("db-rw", 5432), ""},
		{rename, "", route("tea-api", 80), "sends to port 80 of Service/shop/tea-api, which has no such port; use one of 81, http"},
	} {
		r := newRepository(t, release(s.URL+"/charts", "1.0.0", c.spec)+c.beside)
		r.write("objects/all.yaml", c.objects)
		_, err := r.record(s.reader(t))
		require.NoError(t, err)
		got := r.check()
		require.Contains(t, got, c.want)
		require.Equal(t, min(len(c.want), 1), strings.Count(got, "\n"), got)
	}
}

func TestARefusalEndsWithTheValuesThatCausedIt(t *testing.T) {
	s := serve(t)
	r := newRepository(t, release(s.URL+"/charts", "1.0.0", "values: {mode: soup}"))
	_, err := r.record(s.reader(t))
	require.NoError(t, err)
	r.write("operator/all.yaml", release(s.URL+"/charts", "1.0.0", "values: {mode: coffee, agent: true}"))
	require.NotContains(t, r.check(), "error")
	require.Contains(t, r.check(), "has changed since its chart was read")
	f, err := r.record(s.reader(t))
	require.NoError(t, err)
	require.Empty(t, r.check())
	require.Equal(t, []string{"hostNetwork"}, f.Releases["shop/tea"].HostAccess)

	r.write("operator/all.yaml", release(s.URL+"/charts", "1.0.0", "values: {mode: soup}, valuesFrom: [{kind: Secret, name: mode, optional: true}]"))
	_, err = r.record(s.reader(t))
	require.ErrorIs(t, err, ErrUnsupported, "a Secret may hold the values that the chart lacks")
}

func TestARecordOfAnotherVersionRefusesNothing(t *testing.T) {
	s := serve(t)
	r := newRepository(t, release(s.URL+"/charts", "1.0.0", ""))
	_, err := r.record(s.reader(t))
	require.NoError(t, err)
	r.write("objects/all.yaml", strings.Replace(kettle, "litres", "pints", 1))
	require.Contains(t, r.check(), "error: Kettle/shop/one in tier \"objects\" does not fit its CRD")
	r.write("operator/all.yaml", release(s.URL+"/charts", "1.1.0", ""))
	require.Equal(t, "operator/all.yaml:8: unknown: HelmRelease/shop/tea in tier \"operator\" has changed since its chart was read, "+
		"so its values were not checked; run `coldstart charts` [unread-source]\n", r.check())
}

func TestAFailedDownloadSaysWhyAndSpoilsNothing(t *testing.T) {
	s, gone := serve(t), httptest.NewServer(nil)
	gone.Close()
	r := newRepository(t, release(s.URL+"/charts", "1.0.0", ""))
	want, err := r.record(s.reader(t))
	require.NoError(t, err)
	for _, c := range []struct{ url, version, message string }{
		{strings.Replace(gone.URL, "://", "://me:hunter2@", 1), "1.0.0", "index.yaml cannot be downloaded: dial tcp"},
		{s.URL + "/private", "1.0.0", "it asks for a login (401 Unauthorized)"},
		{"oci://" + s.host() + "/private", "1.0.0", "it asks for a login; run `helm registry login`"},
		{"oci://" + s.host() + "/oci", "7.0.0", "brewer:7.0.0 cannot be pulled"},
		{s.URL + "/sso", "1.0.0", "/login, which is not the index of a Helm repository"},
		{s.URL + "/loop", "1.0.0", "it redirects without end"},
		{s.URL + "/plain", "1.0.0", "without TLS"},
		{s.URL + "/nowhere", "1.0.0", "the server answers 404 Not Found"},
		{s.URL + "/charts", "7.0.0", `has no version "7.0.0" of a chart named brewer`},
		{s.URL + "/charts", "0.9.0", "does not have the digest that the repository's index gives"},
	} {
		r.write("operator/all.yaml", release(c.url, c.version, ""))
		reader := s.reader(t)
		got, err := r.record(reader)
		require.ErrorContains(t, err, c.message)
		require.ErrorContains(t, err, "keeps its earlier entry")
		require.NotContains(t, err.Error(), "hunter2")
		wantText, _ := json.Marshal(want)
		gotText, _ := json.Marshal(got)
		require.Equal(t, string(wantText), string(gotText))
		cached, _ := os.ReadDir(reader.Cache)
		require.Empty(t, cached)
	}
}

func TestAPinnedChartIsDownloadedOnceUnlessItsCopyIsDamaged(t *testing.T) {
	s := serve(t)
	r, cache := newRepository(t, release(s.URL+"/charts", "1.0.0", "")), t.TempDir()
	downloads := func() bool {
		before, reader := s.requests.Load(), s.reader(t)
		reader.Cache = cache
		_, err := r.record(reader)
		require.NoError(t, err)
		return s.requests.Load() > before
	}
	require.True(t, downloads())
	require.False(t, downloads())
	files, err := filepath.Glob(filepath.Join(cache, "*"))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(files[0], 100))
	require.True(t, downloads())
}

func TestRemoteBasesAreRead(t *testing.T) {
	s, root := serve(t), t.TempDir()
	git, err := exec.LookPath("git")
	require.NoError(t, err)
	dir := filepath.Join(root, "them", "parts")
	require.NoError(t, fixture.Files{"config/kustomization.yaml": "resources: [crd.yaml]", "config/crd.yaml": kettleCRD}.Write(dir))
	for _, args := range []string{"init -q", "add .", "-c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm parts", "tag --no-sign v1.0.0"} {
		out, err := exec.Command(git, append([]string{"-C", dir}, strings.Fields(args)...)...).CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	host := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}})
	defer host.Close()
	for url, message := range map[string]string{
		s.URL + "/manifests/v1.0.0/install.yaml":    "",
		host.URL + "/them/parts/config?ref=v1.0.0":  "",
		host.URL + "/them/parts//config?ref=v9.0.0": "v9.0.0 of " + host.URL + "/them/parts cannot be fetched",
		s.URL + "/sso/install.yaml":                 "which is not a Kubernetes manifest",
	} {
		r := newRepository(t, "")
		r.write("operator/kustomization.yaml", "resources: ['"+url+"']")
		if _, err := r.record(s.reader(t)); message != "" {
			require.ErrorContains(t, err, message)
			require.Contains(t, r.check(), "which was not fetched")
		} else {
			require.NoError(t, err)
			require.Empty(t, r.check(), url)
		}
	}

	r := newRepository(t, "")
	tiers := func(tag string) string {
		return tier("objects", "dependsOn: [{name: config}]") + strings.Replace(tier("config", ""), "GitRepository, name: flux-system", "GitRepository, name: parts", 1) +
			"---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}\n---\n{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, " +
			"metadata: {name: parts, namespace: flux-system}, spec: {url: '" + host.URL + "/them/parts', ref: {tag: " + tag + "}}}"
	}
	r.write("cluster/tiers.yaml", tiers("v1.0.0"))
	_, err = r.record(s.reader(t))
	require.NoError(t, err)
	require.Empty(t, r.check())
	r.write("cluster/tiers.yaml", tiers("v2.0.0"))
	require.Contains(t, r.check(), `tier "config" was not checked`, "the record is that of another tag")
}

func TestRemoteURLsAreSplitAsKustomizeSplitsThem(t *testing.T) {
	for url, want := range map[string]string{
		"github.com/them/parts/config/crd?ref=v1":        "https://github.com/them/parts config/crd v1",
		"https://example.com/a/b/c//deploy?version=main": "https://example.com/a/b/c deploy main",
		"git@example.com:them/parts.git/deploy":          "git@example.com:them/parts.git deploy ",
		"ssh://git@example.com:2222/them/parts?ref=x":    "ssh://git@example.com:2222/them/parts  x",
		"https://example.com/them/parts/install.yaml":    "  ",
	} {
		base := parseRemote(url)
		require.Equal(t, want, base.repository+" "+base.spec.Path+" "+base.ref, url)
	}
}

func TestOnlyTheCommandLinksHelm(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "coldstart", "coldstart/internal/diff").CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "coldstart/internal/check\n")
	require.NotContains(t, string(out), "helm.sh/")
	require.NotContains(t, string(out), "getsops")
	require.NotContains(t, string(out), "k8s.io/api/")
	require.NotContains(t, string(out), "k8s.io/client-go")
}
