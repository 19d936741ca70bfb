package releases_test

import (
	"context"
	"encoding/json"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/getsops/sops/v3/decrypt"
	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/record"
	"coldstart/internal/check"
	"coldstart/internal/kit"
	"coldstart/internal/observe"
	"coldstart/internal/observe/observetest"
	"coldstart/internal/render"
	"coldstart/internal/secrets"
	"coldstart/internal/settings"
)

// nodes are those of every sample.
var nodes = []struct {
	name, role, address, host string
	vmID                      int
}{
	{"k3s-prod-1", "server", "192.168.2.10", "pve1", 210},
	{"k3s-prod-2", "server", "192.168.2.11", "pve2", 211},
	{"k3s-prod-3", "server", "192.168.2.12", "pve3", 212},
	{"worker-1", "worker", "192.168.2.13", "pve1", 213},
	{"worker-2", "worker", "192.168.2.14", "pve2", 214},
}

func TestTheStackFileLoads(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		fromFile, problems := settings.LoadFile(s.dir, stack)
		require.NoError(t, problems.Err())
		for _, got := range []*settings.Settings{fromFile, s.settings} {
			require.Len(t, got.Nodes(), len(nodes))
			for i, n := range got.Nodes() {
				want := nodes[i]
				assert.Equal(t, []any{want.name, want.address, want.host, want.vmID}, []any{n.Name, n.Address.String(), n.Host, n.VMID})
			}
			assert.Equal(t, "192.168.2.9", got.Network.VIP.String())
			assert.Equal(t, s.k3s, got.Versions.K3s)
			assert.Equal(t, "home.lab.test", got.Platform.Domain)
			assert.Equal(t, "coldstart", got.Platform.Backups.Bucket)
			assert.ElementsMatch(t, s.removed, got.Remove)
			assert.True(t, got.SSHPrivateKey.IsSet())
		}
		assert.Contains(t, s.settings.ProxmoxToken.Reveal(), "coldstart@pve!lab=")
	})
}

func TestTheStateHasTheClusterAndItsMachines(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		cluster, machines := s.recalled.Cluster, s.recalled.Machines
		assert.Equal(t, &record.Founding{
			Founder: "k3s-prod-1", Generation: 1, VIP: netip.MustParseAddr("192.168.2.9"),
			PodCIDR: netip.MustParsePrefix("10.42.0.0/16"), ServiceCIDR: netip.MustParsePrefix("10.43.0.0/16"),
		}, cluster.Founding)
		assert.Equal(t, s.serverToken, s.state.Token("server-token"))
		assert.Equal(t, s.agentToken, s.state.Token("agent-token"))
		assert.Equal(t, s.foundersKey, machines["k3s-prod-1"].HostKey)
		assert.Contains(t, s.state.Kubeconfig, "https://192.168.2.9:6443")

		require.Len(t, machines, len(nodes))
		for _, want := range nodes {
			m, history := machines[want.name], cluster.Nodes[want.name]
			require.NotNil(t, m.Identity, want.name)
			assert.Equal(t, []any{true, want.role, want.address, want.host, want.vmID, 1},
				[]any{m.Exists, m.Identity.Role, m.Identity.Address.String(), m.Host, m.Identity.ID, m.Identity.Generation})
			assert.Regexp(t, `^ssh-ed25519 \S{68}$`, m.HostKey)
			assert.Equal(t, []any{1, s.k3s, 16384, false}, []any{history.Generation, history.Version, history.Shape.MemoryMiB, history.Unfinished}, want.name)
		}
		for _, name := range s.removed {
			history := cluster.Nodes[name]
			require.NotNil(t, history.Departed, name)
			assert.Equal(t, history.Departure, history.Departed)
			assert.Equal(t, []any{name, 1}, []any{history.Departed.Name, history.Retired})
			assert.NotEmpty(t, history.Departed.Incarnation)
			assert.NotEmpty(t, history.Departed.Attempt)
		}
	})
}

// The backend is a file in the project's folder.
const fakePulumi = `case "$1 $2" in
  "whoami --json") echo '{"url": "file://here"}' ;;
  "stack export") cat backend ;;
  "stack import") cat >backend ;;
esac`

func TestTheKitRestoresTheStack(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		assert.NoError(t, kit.Check(s.dir, &observe.Stack{Reader: observe.Reader{Settings: s.settings, State: s.recalled}, Export: s.state}), "the kit must not look stale")

		opened := must(kit.Open(strings.NewReader(read(t, s.path("prod.kit"))), strings.NewReader(read(t, "testdata/guards-nothing.key"))))(t)
		stackFile := read(t, s.dir, settings.FileName(stack))
		require.NoError(t, os.Remove(filepath.Join(s.dir, settings.FileName(stack))))
		observetest.Command(t, "pulumi", fakePulumi)
		t.Setenv("PULUMI_CONFIG_PASSPHRASE", "") // Restore sets it.
		require.NoError(t, opened.Restore(t.Context(), s.dir, filepath.Join(s.dir, "passphrase"), io.Discard))
		assert.Equal(t, stackFile, read(t, s.dir, settings.FileName(stack)))
		assert.Equal(t, read(t, s.path("guards-nothing.passphrase")), read(t, s.dir, "passphrase"))

		var imported struct{ Deployment apitype.DeploymentV3 }
		require.NoError(t, json.Unmarshal([]byte(read(t, s.dir, "backend")), &imported))
		kept := map[string]any{}
		for _, r := range imported.Deployment.Resources {
			kept[r.URN.Name()] = r.Outputs["output"]
		}
		assert.Equal(t, s.state.Snapshot["cluster/founding"].Output, kept["cluster/founding"])
		for name, token := range map[string]string{"cluster/server-token": s.serverToken, "cluster/agent-token": s.agentToken} {
			ciphertext := kept[name].(map[string]any)["ciphertext"].(string)
			assert.Equal(t, `"`+token+`"`, must(s.crypter.DecryptValue(t.Context(), ciphertext))(t))
		}
	})
}

// ageKey is a secrets.KeyStore.
type ageKey string

func (k ageKey) Load(context.Context) (string, error) { return string(k), nil }
func (k ageKey) Save(context.Context, string) error   { return os.ErrPermission }

func TestEverySecretDecrypts(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		key := ageKey(s.settings.AgeKey.Reveal())
		vault := must(secrets.Open(s.dir, s.settings))(t)
		require.NoError(t, vault.Unlock(t.Context(), key, ""))
		assert.Empty(t, vault.Missing())
		values := map[string]string{}
		for _, status := range vault.List() {
			values[status.ID] = must(vault.Get(status.ID))(t)
			assert.NotEmpty(t, values[status.ID], status.ID)
		}
		assert.Equal(t, s.databasePassword, values["miniflux-db/POSTGRES_PASSWORD"])
		assert.Contains(t, values["backup-secret-key"], "https://throw-away.invalid/")

		// Rekey opens every file, also the owner's, and sops must then find the same content.
		t.Setenv("SOPS_AGE_KEY", string(key))
		contents := func() map[string]string {
			all := map[string]string{}
			for _, folder := range []string{"", "apps"} {
				for _, file := range must(filepath.Glob(filepath.Join(s.dir, "gitops/secrets", stack, folder, "?*.sops.yaml")))(t) {
					all[filepath.Base(file)] = string(must(decrypt.File(file, "yaml"))(t))
				}
			}
			return all
		}
		before := contents()
		must(vault.Rekey(t.Context(), key))(t)
		assert.Equal(t, before, contents())
		assert.Contains(t, before["miniflux.miniflux-secrets.sops.yaml"], s.databasePassword)
		assert.Equal(t, s.site, strings.Contains(before["notes.motto.sops.yaml"], "this sample guards nothing"))
	})
}

func TestTheDefinitionsRenderAndKeepTheirClaims(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		claims := func() (all []string) {
			for _, app := range []string{"factorio", "miniflux-db", "qbittorrent"} {
				all = append(all, read(t, s.dir, "gitops/apps/wave-0", app, "storage.yaml"))
			}
			return all
		}
		before := claims()
		tiers := map[string]string{}
		for _, app := range s.renderApps(t).Apps {
			tiers[app.Name] = app.Tier
		}
		assert.Equal(t, map[string]string{
			"factorio": "apps-wave-0", "miniflux-db": "apps-wave-0", "qbittorrent": "apps-wave-0", "whoami": "apps-wave-0",
			"miniflux": "apps-wave-1", "unifi": "apps-vms",
		}, tiers)
		assert.Equal(t, before, claims())
		findings := must(check.Stack(s.dir, s.settings))(t)
		assert.NoError(t, findings.Err())
	})
}

func TestTheOwnersSiteAndChartLockAreRead(t *testing.T) {
	eachSample(t, func(t *testing.T, s sample) {
		if !s.site {
			return
		}
		_, after := s.update(t)
		assert.Equal(t, "./gitops/site/notes", after.Get("cluster/tiers/notes").Input("spec.path"))
		assert.Contains(t, after.Get("cluster/tiers/storage").PlainText(), "storageOverProvisioningPercentage")

		lock := must(render.LoadInventory(render.NewSource(os.DirFS(s.dir)), stack))(t)
		assert.Len(t, lock.Releases, 8)
		certManager := lock.Releases["cert-manager/cert-manager"]
		assert.Equal(t, []string{"v1.21.1", "b9a80dcbd7f8", "v1"}, []string{certManager.Version, certManager.Inputs, certManager.CRDs["cert-manager.io/Certificate"]})
	})
}
