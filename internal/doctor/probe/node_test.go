package probe

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/shell"
	"coldstart/internal/live/livetest"
)

// runScript runs node.sh over files, on a machine whose every network command is a stub.
func runScript(t *testing.T, role, curl string, files map[string]string) (Node, string) {
	if _, err := exec.LookPath("jq"); err != nil {
		t.Skip("needs jq")
	}
	root := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o600))
	}
	livetest.Command(t, "curl", curl)
	livetest.Command(t, "openssl", "echo CONNECTED; cat "+shell.Quote(root+"/served"))
	livetest.Command(t, "systemctl", `case "$*" in *NRestarts*) echo 4 ;; *k3s) echo active ;; *) echo failed; exit 3 ;; esac`)
	livetest.Command(t, "journalctl", `echo 'level=info msg=Starting'; echo 'level=fatal msg=Refused'`)
	livetest.Command(t, "ip", `echo '2: eth0    inet 192.0.2.10/24 brd 192.0.2.255 scope global eth0'; echo '2: eth0    inet 192.0.2.9/32 scope global eth0'`)
	program, err := shell.Program(nodeScript, map[string]string{"ROLE": role, "ROOT": root})
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), "bash", "-s")
	cmd.Stdin, cmd.Stderr = strings.NewReader(program), t.Output()
	printed, err := cmd.Output()
	require.NoError(t, err)
	node := parseNode(printed)
	require.NoError(t, node.Err, string(printed))
	return node, string(printed)
}

func TestAServerReportsEtcdCertificatesAndItsAgent(t *testing.T) {
	certificate, key := selfSigned(t)
	node, printed := runScript(t, "server", `case "$*" in
		*/db/info) echo '{"members": [{"name": "a-0123abcd", "peerURLs": ["https://192.0.2.10:2380"]},
			{"name": "b-0123abcd", "peerURLs": ["https://192.0.2.11:2380"]}, {"peerURLs": ["https://192.0.2.12:2380"], "isLearner": true}]}' ;;
		*192.0.2.10:2381*) echo '{"health": "true"}' ;;
		*192.0.2.11:2381*) echo '{"health": "false", "reason": "RAFT NO LEADER"}' ;;
		*) exit 7 ;; esac`, map[string]string{
		"served": string(certificate),
		"var/lib/rancher/k3s/server/tls/etcd/client.crt": string(certificate), "var/lib/rancher/k3s/server/tls/etcd/client.key": string(key),
		"proc/7/comm": "cilium-envoy\n", "proc/7/environ": "KUBERNETES_SERVICE_HOST=other\x00",
		"proc/8/comm": "cilium-agent\n", "proc/8/environ": "SECRET=hunter2\x00KUBERNETES_SERVICE_HOST=192.0.2.10\x00",
	})
	a, b := netip.MustParseAddr("192.0.2.10"), netip.MustParseAddr("192.0.2.11")
	assert.Equal(t, "active", node.Service)
	assert.Equal(t, []netip.Addr{a, a.Prev()}, node.Addresses)
	assert.Equal(t, []Member{{"a-0123abcd", a, false}, {"b-0123abcd", b, false}, {"", b.Next(), true}}, node.Members)
	assert.Equal(t, map[netip.Addr]Health{a: {true, ""}, b: {false, "RAFT NO LEADER"}}, node.Health)
	assert.Equal(t, "192.0.2.10", node.CiliumHost)
	assert.Equal(t, []string{"192.0.2.9"}, node.Served.Hosts)
	assert.Equal(t, Certificate{Name: "server/tls/etcd/client.crt", NotAfter: expiry, Hosts: []string{"192.0.2.9"}}, node.Certificates[0])
	assert.NotContains(t, printed, "PRIVATE KEY")
	assert.NotContains(t, printed, "hunter2")
}

// The survivors of a leader answer 503 until they have elected another, which is not a lost quorum.
func TestAMemberIsJudgedAfterAnElection(t *testing.T) {
	curl, err := exec.LookPath("curl")
	if err != nil {
		t.Skip("needs curl")
	}
	var asked atomic.Int32
	etcd := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) <= 2 {
			http.Error(w, `{"health": "false", "reason": "RAFT NO LEADER"}`, http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte(`{"health": "true"}`))
	}))
	defer etcd.Close()

	node, _ := runScript(t, "server", `case "$*" in
		*/member/list) echo '{"members": [{"peerURLs": ["https://192.0.2.10:2380"]}]}' ;;
		*) exec `+shell.Quote(curl)+` --noproxy '*' --connect-to ::`+etcd.Listener.Addr().String()+` "$@" ;; esac`, nil)
	assert.Equal(t, map[netip.Addr]Health{netip.MustParseAddr("192.0.2.10"): {true, ""}}, node.Health)
}

func TestANodeWhereNothingWorksStillReports(t *testing.T) {
	server, _ := runScript(t, "server", "exit 7", nil)
	assert.Empty(t, server.Members)
	assert.Nil(t, server.Served)
	assert.Empty(t, server.CiliumHost)

	worker, _ := runScript(t, "worker", "exit 7", nil)
	assert.Equal(t, []any{"failed", 4, "level=fatal msg=Refused"}, []any{worker.Service, worker.Restarts, worker.Failures})
}
