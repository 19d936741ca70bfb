// Package releases_test opens, with today's code, what each release has stored. See README.md.
package releases_test

import (
	"compress/bzip2"
	"encoding/base64"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/config"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"coldstart/components/record"
	"coldstart/internal/catalog"
	"coldstart/internal/observe"
	"coldstart/internal/plan"
	"coldstart/internal/settings"
)

const stack = "prod"

// release is a folder of testdata, and what sets its sample apart.
type release struct {
	commit, k3s string
	// restarts is true if today's fixes restart k3s on its nodes.
	restarts bool
	// site is true if it has a tier, Helm values and a Secret of the owner's, and a chart lock.
	site bool
	// removed are the nodes that had left before the export.
	removed []string
	// dropped are the resources that today's program lets go of on purpose.
	dropped []string
	// These are the random values that the release made.
	serverToken, agentToken, foundersKey, databasePassword string
}

var releases = []release{
	{
		commit: "8b01bb9", k3s: "v1.36.4+k3s1", restarts: true,
		dropped:     []string{"cluster/cilium", "cluster/cilium-reclaim", "cluster/retire-before-joins", "cluster/retire-after-joins"},
		serverToken: "FNS2YGT7P42EOEWBXYV45DFM3B2VMIPBKSUVOEQX27ZBUNOIVHDG", agentToken: "AVDMW23WUZ6GLK2Q4NRT55UNIGMT4X72FRXDIVZSRUWKAQ3DAW5R",
		foundersKey: "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIL2BuzIeRFHFBcEir4ip254XQ9FZSKKYrG2flunLTY6C", databasePassword: "WRG3AHJ5PZY3A7Y2VAEOSBSE6Z5O32ND",
	},
	{
		commit: "629b9d5", k3s: "v1.36.4+k3s1", site: true, removed: []string{"worker-0"},
		serverToken: "VEDWMFNFDTO6G3DXGW3RKJTFPDBH7UDDTHONCBS4JCJRLZ3TQ53D", agentToken: "CEAB3UYDJC5YWN6MU4TF2NE4PYHHIK3BATM3XZU5TXZNC42YAEDH",
		foundersKey: "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIJc3yPL0aS1pqoV/MpHQ7ROuowfbL6dcUHHUtbWDSg8a", databasePassword: "VTMFN2LDE3DPGCBPZWBIJPRAFY6VA6EC",
	},
}

// sample is a release's stored data, in a project that has taken today's code.
type sample struct {
	release
	dir string
	// settings have their secrets, and crypter opens whatever else the stack's passphrase guards.
	settings *settings.Settings
	crypter  config.Crypter
	export   []byte
	state    observe.Export
	recalled plan.State
}

// crypters are kept by commit, since a key is slow to derive.
var crypters = map[string]config.Crypter{}

func eachSample(t *testing.T, test func(*testing.T, sample)) {
	for _, r := range releases {
		t.Run(r.commit, func(t *testing.T) {
			s := sample{release: r, dir: r.unpack(t)}
			s.settings, s.crypter = s.decryptSettings(t)
			s.export = must(io.ReadAll(bzip2.NewReader(strings.NewReader(read(t, r.path("state.json.bz2"))))))(t)
			s.state = must(observe.ParseExport(s.export))(t)
			s.recalled = must(plan.Recall(s.state.Snapshot, record.Cluster))(t)
			test(t, s)
		})
	}
}

func (r release) path(name string) string { return filepath.Join("testdata", r.commit, name) }

// unpack returns a project with today's platform, and the owner's files of the sample.
func (r release) unpack(t *testing.T) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(dir, "gitops"), os.DirFS("../gitops")))
	for _, owners := range []string{"apps", "secrets", "site"} {
		require.NoError(t, os.RemoveAll(filepath.Join(dir, "gitops", owners)))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "Pulumi.yaml"), []byte("name: coldstart\nruntime: go\n"), 0o600))
	output, err := exec.CommandContext(t.Context(), "tar", "-xzf", r.path("project.tar.gz"), "-C", dir).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return dir
}

// decryptSettings reads the stack file as Pulumi hands it to the program.
func (s sample) decryptSettings(t *testing.T) (*settings.Settings, config.Crypter) {
	var file struct {
		EncryptionSalt string
		Config         config.Map
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, s.dir, settings.FileName(stack))), &file))
	salt := must(base64.StdEncoding.DecodeString(strings.Split(file.EncryptionSalt, ":")[1]))(t)
	if crypters[s.commit] == nil {
		crypters[s.commit] = config.NewSymmetricCrypterFromPassphrase(read(t, s.path("guards-nothing.passphrase")), salt)
	}
	crypter := crypters[s.commit]
	values := map[string]string{}
	var secretKeys []string
	for key, value := range file.Config {
		if values[key.String()] = must(value.Value(crypter))(t); value.Secure() {
			secretKeys = append(secretKeys, key.String())
		}
	}
	loaded, problems := settings.FromConfig(stack, values, secretKeys)
	require.NoError(t, problems.Err())
	return loaded, crypter
}

// renderApps does what `coldstart apps` does, which is part of taking a release.
func (s sample) renderApps(t *testing.T) *catalog.Plan {
	plan := must(catalog.Prepare(s.dir, s.settings))(t)
	require.NoError(t, plan.Batch().Commit(s.dir))
	return plan
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	return string(must(os.ReadFile(filepath.Join(path...)))(t))
}

// must gives a call's value, or ends the test: must(f())(t).
func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}
