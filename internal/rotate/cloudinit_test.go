package rotate

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/record"
	"coldstart/internal/observe"
	"coldstart/internal/observe/observetest"
	"coldstart/internal/pve"
	"coldstart/internal/settings"
)

func TestCloudInitForgetsEveryEarlierKeyOfTheStackAndNobodyElses(t *testing.T) {
	config := pve.Config{"sshkeys": pve.EncodeSSHKeys([]string{"ssh-ed25519 FIRST with a comment", "ssh-ed25519 FRIEND laptop"})}
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch call := r.Method + " " + r.URL.Path; call {
		case "GET /api2/json/cluster/resources":
			_, _ = io.WriteString(w, `{"data": [{"vmid": 210, "name": "s1", "node": "moved"}, {"vmid": 211, "name": "stranger", "node": "pve"}]}`)
		case "GET /api2/json/nodes/moved/qemu/210/config":
			_, _ = fmt.Fprintf(w, `{"data": {"sshkeys": %q}}`, config["sshkeys"])
		case "PUT /api2/json/nodes/moved/qemu/210/config":
			config["sshkeys"] = r.PostFormValue("sshkeys")
		default:
			t.Error("unexpected call:", call)
		}
	}))
	defer api.Close()
	key := observetest.NewKey(t)
	node := observetest.NewServer(t, key, func(_ string, stdin io.Reader, stdout, _ io.Writer) int {
		_, _ = io.Copy(io.Discard, stdin)
		_, _ = io.WriteString(stdout, "ssh-ed25519 FIRST\nssh-ed25519 SECOND\n\nssh-ed25519 THIRD\n")
		return 0
	})
	stack := &observe.Stack{Reader: observe.NewReader(&settings.Settings{
		SSHPrivateKey: settings.NewSecret(key.Private), Proxmox: settings.Proxmox{Endpoint: api.URL},
		Servers: []settings.Node{{Name: "s1", VMID: 210, SSH: node.Forward}},
	})}
	stack.State.Machines["s1"] = record.Machine{HostKey: node.HostKey}

	for range 2 {
		require.NoError(t, updateCloudInit(t.Context(), stack, "ssh-ed25519 THIRD"))
		assert.Equal(t, []string{"ssh-ed25519 FRIEND laptop", "ssh-ed25519 THIRD"}, config.SSHKeys())
	}
	stack.Settings.Servers[0].VMID = 211
	assert.ErrorContains(t, updateCloudInit(t.Context(), stack, "ssh-ed25519 THIRD"), "s1: there is no VM 211 of that name")
}
