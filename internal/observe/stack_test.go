package observe_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/record"
	"coldstart/components/shell"
	"coldstart/internal/observe"
	"coldstart/internal/observe/observetest"
	"coldstart/internal/plan"
	"coldstart/internal/remote"
	"coldstart/internal/settings"
)

const urn = "urn:pulumi:lab::coldstart::"

func secret(plaintext string) string {
	return fmt.Sprintf(`{"4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", "plaintext": %q}`, plaintext)
}

var export = `{"version": 3, "deployment": {"resources": [
	{"urn": "` + urn + `pulumi:pulumi:Stack::coldstart-lab", "outputs": {"kubeconfig": ` + secret(`"kind: Config"`) + `}},
	{"urn": "` + urn + `pulumi:index:Stash::cluster/server-token", "outputs": {"input": ` + secret(`"new"`) + `, "output": ` + secret(`"first"`) + `}},
	{"urn": "` + urn + `pulumi:index:Stash::cluster/founding", "outputs": {"input": "{\"format\":1,\"record\":{\"founder\":\"a\"}}"}},
	{"urn": "` + urn + `coldstart:index:Node::cluster/a", "outputs": {"stdout": 1}},
	{"urn": "` + urn + `coldstart:index:Node$command:remote:Command::cluster/a/first-boot", "outputs": {"stdout": "key", "triggers": [` + secret(`"generation=2"`) + `]}},
	{"urn": "` + urn + `coldstart:index:Node$command:remote:Command::cluster/a/first-boot", "delete": true, "outputs": {"stdout": "the old VM's key"}}
], "pending_operations": [{"type": "creating", "resource": {"urn": "` + urn + `command:remote:Command::cluster/b/k3s"}}]}}`

func TestStateIsReadWithItsSecrets(t *testing.T) {
	s, err := observe.ParseExport([]byte(export))
	require.NoError(t, err)
	assert.Equal(t, "kind: Config", s.Kubeconfig)
	assert.Equal(t, "first", s.Token("server-token"))
	assert.Equal(t, "key", s.Snapshot["cluster/a/first-boot"].Stdout, "a resource that waits to be deleted must not count")
	assert.Equal(t, "2", s.Snapshot["cluster/a/first-boot"].When("generation"))
	assert.Equal(t, []string{"cluster/b/k3s"}, s.Pending)
	assert.False(t, s.Snapshot.Has("cluster/a"), "components are left out")
}

func TestBadStateIsRefusedWithoutQuotingIt(t *testing.T) {
	for want, text := range map[string]string{
		"not the export":        `{"hunter2`,
		"not the export of":     `{"hunter2": 1}`,
		"with --show-secrets":   strings.Replace(export, `"plaintext"`, `"ciphertext"`, 1),
		"not in a form that th": strings.Replace(export, `\"first\"`, `hunter2`, 1),
	} {
		_, err := observe.ParseExport([]byte(text))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

var config = map[string]string{
	"network":  `{"cidr": "192.0.2.0/24", "gateway": "192.0.2.1", "vip": "192.0.2.9", "loadBalancerPool": "192.0.2.20-192.0.2.30"}`,
	"servers":  `[{"name": "a", "address": "192.0.2.10", "vmId": 210}]`,
	"proxmox":  `{"endpoint": "https://pve.invalid:8006"}`,
	"git":      `{"url": "https://git.invalid/lab.git"}`,
	"platform": `{"domain": "lab.invalid"}`,
}

func project(t *testing.T) string {
	dir, file := t.TempDir(), "config:\n"
	for key, value := range config {
		file += "  coldstart:" + key + ": " + value + "\n"
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "Pulumi.lab.yaml"), []byte(file), 0o644))
	return dir
}

func TestOpenGoesThroughPulumi(t *testing.T) {
	type entry struct {
		Value  string `json:"value"`
		Secret bool   `json:"secret"`
	}
	entries := map[string]entry{"coldstart:proxmoxToken": {"a@pve!b=hunter2", true}}
	for key, value := range config {
		entries["coldstart:"+key] = entry{Value: value}
	}
	printed, err := json.Marshal(entries)
	require.NoError(t, err)
	observetest.Command(t, "pulumi", fmt.Sprintf(`[[ -f Pulumi.lab.yaml ]] && case "$*" in
		'config --show-secrets --json --stack lab --non-interactive') echo %s ;;
		'stack export --show-secrets --stack lab --non-interactive') echo %s ;;
		*) exit 1 ;; esac`, shell.Quote(string(printed)), shell.Quote(export)))

	stack, err := observe.Open(t.Context(), project(t), "lab")
	require.NoError(t, err)
	assert.Equal(t, "a@pve!b=hunter2", stack.Settings.ProxmoxToken.Reveal())
	assert.Equal(t, "kind: Config", stack.Kubeconfig)
	assert.Equal(t, "a", stack.State.Cluster.Founding.Founder)
}

func TestOpenSaysWhatPulumiSaidAndTheWayOut(t *testing.T) {
	observetest.Command(t, "pulumi", `echo hunter2; echo "error: no stack named 'lab' found" >&2; exit 255`)
	_, err := observe.Open(t.Context(), project(t), "lab")
	require.ErrorContains(t, err, "no stack named 'lab' found")
	assert.ErrorContains(t, err, "pulumi stack init lab")
	assert.NotContains(t, err.Error(), "hunter2")

	_, err = observe.Open(t.Context(), project(t), "--help")
	assert.ErrorContains(t, err, "cannot name a stack")
}

// reach returns a stack whose one node is played by handle.
func reach(t *testing.T, handle observetest.Handler) (*observe.Stack, settings.Node, observetest.Key) {
	key := observetest.NewKey(t)
	server := observetest.NewServer(t, key, handle)
	values := map[string]string{"sshPrivateKey": key.Private}
	for name, value := range config {
		values[name] = value
	}
	s, problems := settings.FromConfig("lab", values, []string{"sshPrivateKey"})
	require.NoError(t, problems.Err())
	s.Servers[0].SSH = server.Forward
	stack := &observe.Stack{Reader: observe.NewReader(s)}
	stack.State.Machines["a"] = record.Machine{Identity: &plan.Nodes(s)[0].Identity, HostKey: server.HostKey}
	return stack, s.Servers[0], key
}

func echo(command string, stdin io.Reader, stdout, _ io.Writer) int {
	_, _ = io.Copy(stdout, io.MultiReader(strings.NewReader(command+"\n"), stdin))
	return 0
}

func TestValuesTravelOnStandardInput(t *testing.T) {
	stack, node, _ := reach(t, echo)
	out, err := stack.Run(t.Context(), node, "work", map[string]string{"TOKEN": "it's"})
	require.NoError(t, err)
	command, program, _ := strings.Cut(string(out), "\n")
	assert.Equal(t, "sudo -n bash -s", command)
	assert.Contains(t, program, `TOKEN='it'\''s'`)
}

func TestOnlyTheRecordedHostKeyIsAccepted(t *testing.T) {
	stack, node, _ := reach(t, echo)
	stack.State.Machines["a"] = record.Machine{HostKey: observetest.NewKey(t).Public}
	_, err := stack.Run(t.Context(), node, "work", nil)
	require.ErrorIs(t, err, remote.ErrOtherHostKey)

	delete(stack.State.Machines, "a")
	_, err = stack.Run(t.Context(), node, "work", nil)
	assert.ErrorContains(t, err, "state has no host key")
}

func TestTheBastionIsUsedAndVerified(t *testing.T) {
	stack, node, key := reach(t, echo)
	bastion := observetest.NewServer(t, key, nil)
	stack.Settings.SSH.Bastion = settings.Bastion{Host: bastion.Forward.Host, Port: bastion.Forward.Port, User: "jump", HostKey: bastion.HostKey}
	_, err := stack.Run(t.Context(), node, "work", nil)
	require.NoError(t, err)

	stack.Settings.SSH.Bastion.HostKey = key.Public
	_, err = stack.Run(t.Context(), node, "work", nil)
	assert.ErrorContains(t, err, "ssh.bastion")
}

func TestAFailedScriptGivesItsOwnWords(t *testing.T) {
	stack, node, _ := reach(t, func(_ string, stdin io.Reader, _, stderr io.Writer) int {
		_, _ = io.Copy(io.Discard, stdin)
		_, _ = io.WriteString(stderr, "error: the disk is full\n")
		return 1
	})
	_, err := stack.Run(t.Context(), node, "work", nil)
	assert.EqualError(t, err, "a: the disk is full")
}

func TestACommandThatHangsEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	late := errors.New("too late")
	stack, node, _ := reach(t, func(string, io.Reader, io.Writer, io.Writer) int {
		cancel(late)
		<-t.Context().Done()
		return 0
	})
	_, err := stack.Run(ctx, node, "work", nil)
	assert.ErrorIs(t, err, late)
}

func TestAServerThatIsOffOrWithoutItsAPIIsPassedOver(t *testing.T) {
	stack, _, key := reach(t, func(_ string, stdin io.Reader, _, _ io.Writer) int {
		_, _ = io.Copy(io.Discard, stdin)
		return 1
	})
	add := func(name string, server observetest.Server) {
		stack.Settings.Servers = append(stack.Settings.Servers, settings.Node{Name: name, SSH: server.Forward})
		stack.State.Machines[name] = record.Machine{HostKey: server.HostKey}
	}
	add("off", observetest.Server{Forward: observetest.Listen(t, func(c net.Conn) { _ = c.Close() }), HostKey: key.Public})
	_, err := stack.DialServer(t.Context())
	require.ErrorContains(t, err, "no server has a working Kubernetes API")
	require.ErrorContains(t, err, "cannot log in to off")

	add("well", observetest.NewServer(t, key, echo))
	login, err := stack.DialServer(t.Context())
	require.NoError(t, err)
	defer login.Close()
	_, err = login.Run(t.Context(), "work", nil)
	assert.NoError(t, err)
}
