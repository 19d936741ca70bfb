package command

import (
	"crypto/ed25519"
	"encoding/json"
	"net"
	"path/filepath"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"coldstart/lab/internal/provider"
)

func call(t *testing.T, olds, news string) provider.Call {
	t.Helper()
	var before, after map[string]any
	require.NoError(t, json.Unmarshal([]byte(olds), &before))
	require.NoError(t, json.Unmarshal([]byte(news), &after))
	return provider.Call{URN: "urn:pulumi:s::p::command:local:Command::a", Olds: resource.NewPropertyMapFromMap(before), News: resource.NewPropertyMapFromMap(after)}
}

func TestUpdateFallsBackToCreate(t *testing.T) {
	for news, want := range map[string]string{
		`{"create": "cat; echo; echo", "stdin": "in"}`: "in\n",
		`{"create": "false", "update": "echo new"}`:    "new",
	} {
		outputs, err := command(runLocal).Update(t.Context(), call(t, `{"stdout": "before"}`, news))
		require.NoError(t, err)
		require.Equal(t, want, outputs["stdout"].StringValue())
	}
}

func TestACreationNeverRunsTheUpdateScript(t *testing.T) {
	_, outputs, err := command(runLocal).Create(t.Context(), call(t, `{}`, `{"create": "echo first", "update": "false"}`))
	require.NoError(t, err)
	require.Equal(t, "first", outputs["stdout"].StringValue())
}

func TestAnInputThatTheStandInLacksIsRefused(t *testing.T) {
	check := func(news string) error {
		_, err := command(runLocal).Check(call(t, `{}`, news).News)
		return err
	}
	require.NoError(t, check(`{"create": "a", "update": "b", "stdin": "c", "logging": "none", "triggers": [], "addPreviousOutputInEnv": false}`))
	require.ErrorContains(t, check(`{"delete": "a", "addPreviousOutputInEnv": false}`), "no input delete")
	require.ErrorContains(t, check(`{"create": "a"}`), "addPreviousOutputInEnv")
}

func TestAFailureHoldsTheScriptAndItsOutputButNotStdin(t *testing.T) {
	_, _, err := command(runLocal).Create(t.Context(), call(t, `{}`, `{"create": "echo $((40+2)); exit 3", "stdin": "hush", "logging": "none"}`))
	require.EqualError(t, err, "exit status 3: running \"echo $((40+2)); exit 3\":\n42\n")
}

func TestOnlyTriggersAsAWholeReplace(t *testing.T) {
	diff := func(olds, news string) []string {
		c := call(t, olds, news)
		return provider.Diff(command(runLocal), c.Olds, c.News, nil).Replaces
	}
	require.Equal(t, []string{"triggers"}, diff(`{}`, `{"triggers": [1]}`))
	require.Empty(t, diff(`{"triggers": [1], "create": "a"}`, `{"triggers": [2], "create": "b"}`))
}

func TestAStaleAgentSocketFailsBeforeAnyDial(t *testing.T) {
	t.Setenv("SSH_AUTH_SOCK", filepath.Join(t.TempDir(), "gone"))
	_, err := (&connection{}).config()
	require.ErrorContains(t, err, "dial unix")
}

func TestAFailedUpdateReturnsNoState(t *testing.T) {
	outputs, err := command(runLocal).Update(t.Context(), call(t, `{"stdout": "before"}`, `{"create": "sh", "stdin": "echo new; exit 1"}`))
	require.ErrorContains(t, err, "new")
	require.Nil(t, outputs)
}

func TestHostKeyIsVerifiedAndFailuresAreRetried(t *testing.T) {
	t.Setenv("SSH_AUTH_SOCK", "")
	key := func(seed byte) ssh.Signer {
		signer, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(append(make([]byte, 31), seed)))
		require.NoError(t, err)
		return signer
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(key(1))
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _, _, _ = ssh.NewServerConn(conn, config)
		}
	}()
	dial := func(seed byte) error {
		c := connection{Host: "127.0.0.1", Port: listener.Addr().(*net.TCPAddr).Port, DialErrorLimit: new(1), HostKey: string(ssh.MarshalAuthorizedKey(key(seed).PublicKey()))}
		_, hangUp, err := c.dial(t.Context())
		if err == nil {
			hangUp()
		}
		return err
	}
	require.NoError(t, dial(1))
	require.EqualError(t, dial(2), "after 1 failed attempts: ssh: handshake failed: ssh: host key mismatch")
}
