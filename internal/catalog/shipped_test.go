package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"coldstart/internal/settings"
)

func shippedStacks(t *testing.T) []*settings.Settings {
	names, err := settings.Stacks(repository)
	require.NoError(t, err)
	require.NotEmpty(t, names)
	stacks := make([]*settings.Settings, len(names))
	for i, name := range names {
		var problems settings.Problems
		stacks[i], problems = settings.LoadFile(repository, name)
		require.NoError(t, problems.Err())
	}
	return stacks
}

func TestTheCommittedManifestsAreCurrentAndBuildWithAnyOptionsOff(t *testing.T) {
	for _, s := range shippedStacks(t) {
		assert.Empty(t, check(repository, s))
		everything := build(t, repository, s)
		s.Platform.Login.Enabled, s.Platform.VMs.Enabled, s.Platform.VPN = false, false, settings.VPN{}
		assert.Empty(t, check(repository, s))
		for id, o := range build(t, repository, s) {
			assert.Equal(t, everything[id], o)
			assert.NotContains(t, toJSON(t, o), authForward, id)
		}
	}
}

func TestTheCommittedSchemaIsCurrentAndAgreesWithTheDecoder(t *testing.T) {
	generated, err := Schema()
	require.NoError(t, err)
	shipped, err := readTree(repository)
	require.NoError(t, err)
	require.JSONEq(t, string(generated), string(shipped.rendered[schemaFile]), "run `coldstart apps`")
	compiled, err := jsonschema.CompileString(schemaFile, string(generated))
	require.NoError(t, err)
	validate := func(text []byte) error {
		var document any
		require.NoError(t, yaml.Unmarshal(text, &document))
		return compiled.Validate(document)
	}
	for name, text := range shipped.definitions {
		for document := range bytes.SplitSeq(text, []byte("\n---\n")) {
			assert.NoError(t, validate(document), name)
		}
	}
	const start = preamble + "name: a\n" + image
	assert.NoError(t, validate([]byte(start+"address: ${GAME}\nresources: {cpu: 1.5}")))
	for _, mistake := range []string{"storge: []", "egress: tor", "ports: [{port: 0}]", "storage: [{path: /d}]", "host: a.b"} {
		assert.Error(t, validate([]byte(start+mistake)), mistake)
	}
}

func TestNoAppCanTakeOneOfThePlatformsNamespaces(t *testing.T) {
	data, err := os.ReadFile(filepath.Join(repository, "gitops/foundation/namespaces.yaml"))
	require.NoError(t, err)
	for document := range strings.SplitSeq(string(data), "\n---\n") {
		var namespace struct{ Metadata struct{ Name string } }
		require.NoError(t, yaml.Unmarshal([]byte(document), &namespace))
		assert.True(t, reservedName(namespace.Metadata.Name), namespace.Metadata.Name)
	}
}

// The Job's script runs here as Flux leaves it, against a kcadm.sh that records its calls.
func TestTheClientJobCreatesAClientOrUpdatesIt(t *testing.T) {
	p := newProject(t)
	p.define("wiki", web+"auth: {mode: oidc, redirects: [/callback]}")
	p.render()
	job, bin := p.build(p.dev), t.TempDir()
	const id, secret = "apps-login/Job/keycloak/app-wiki", `s"e\cret`
	require.NoError(t, os.WriteFile(filepath.Join(bin, "kcadm.sh"), []byte(`#!/bin/bash
echo "${*:1:$#-2}" >>"$TMPDIR/calls"
case $1 in get) printf %s "$EXISTING" ;; create | update) cat >"$TMPDIR/client" ;; esac
`), 0o755))
	for existing, last := range map[string]string{"": "create clients -r home -f -", "1234": "update clients/1234 -r home -f -"} {
		out := t.TempDir()
		script := exec.Command("bash", "-c", kubelet(job.container(id, "command", 2)))
		script.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "TMPDIR=" + out, "EXISTING=" + existing, "ADMIN_USER=admin", "KC_CLI_PASSWORD=password", "CLIENT_SECRET=" + secret}
		for i := 0; job.container(id, "env", i) != nil; i++ {
			if value, ok := job.container(id, "env", i, "value").(string); ok {
				script.Env = append(script.Env, job.container(id, "env", i, "name").(string)+"="+value)
			}
		}
		output, err := script.CombinedOutput()
		require.NoError(t, err, string(output))
		calls, err := os.ReadFile(filepath.Join(out, "calls"))
		require.NoError(t, err)
		assert.Equal(t, "config credentials --server http://keycloak-service.keycloak.svc:8080 --realm master --user admin\n"+
			"get clients -r home -q clientId=app-wiki --fields id --format csv --noquotes\n"+last+"\n", string(calls))
		var sent struct {
			client
			Secret string
		}
		data, err := os.ReadFile(filepath.Join(out, "client"))
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(data, &sent))
		assert.Equal(t, secret, sent.Secret)
		assert.Equal(t, []string{"https://wiki.dev.example.com/callback"}, sent.RedirectURIs)
	}
}

func TestTheManualsExamplesRenderAndItNamesEveryKey(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(repository, "docs/apps.md"))
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	require.Len(t, blocks, 3)
	p := newProject(t)
	p.write("services/notes.yaml", blocks[0][1]+blocks[1][1])
	p.write("services/chart.yaml", preamble+blocks[2][1])
	p.render()
	got := p.build(p.dev)
	assert.Equal(t, "Welcome to dev.example.com", got.at("apps-wave-0/ConfigMap/notes/motd", "data", "text"))
	assert.Contains(t, got, "apps-wave-0/HelmRelease/podinfo/podinfo")

	var visit func(s *schema)
	visit = func(s *schema) {
		if s.Items != nil {
			visit(s.Items)
		}
		for key, property := range s.Properties {
			assert.Regexp(t, "[`.{ ]"+key+"[`:]", string(manual))
			visit(property)
		}
	}
	visit(describe(reflect.TypeFor[Definition](), ""))
}

func TestTheFurtherExamplesRenderAndFitTheSchema(t *testing.T) {
	names, err := filepath.Glob(filepath.Join(repository, "examples/apps/*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, names)
	compiled, err := jsonschema.Compile(filepath.Join(repository, Root, schemaFile))
	require.NoError(t, err)
	p := newProject(t)
	p.dev.Versions, p.prod.Versions = settings.DefaultVersions(), settings.DefaultVersions()
	for _, s := range []*settings.Settings{p.dev, p.prod} {
		s.Servers[0].PCI, s.Servers[0].USB = []string{"igpu"}, []string{"zigbee"}
	}
	for _, name := range names {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		p.write("services/"+filepath.Base(name), string(text))
		assert.NotRegexp(t, `(?m)^(patches|manifests):`, string(text), name)
		assert.LessOrEqual(t, bytes.Count(text, []byte("\n")), cmp.Or(map[string]int{"immich.yaml": 80}[filepath.Base(name)], 30), name)
		for part := range bytes.SplitSeq(text, []byte("\n---\n")) {
			var document any
			require.NoError(t, yaml.Unmarshal(part, &document))
			assert.NoError(t, compiled.Validate(document), name)
		}
	}
	assert.Empty(t, p.render().Warnings)
	assert.Contains(t, p.build(p.prod), "apps-wave-1/Deployment/immich/immich")
}
