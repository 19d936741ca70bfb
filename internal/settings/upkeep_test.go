package settings

import (
	"crypto/ed25519"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
)

func readUpkeep(keysAndValues ...string) (*Settings, Problems) {
	config := map[string]string{
		"proxmox": `{endpoint: "https://pve.test:8006"}`, "git": `{url: "https://git.test/lab.git"}`, "platform": "{domain: lab.test}",
		"network": "{cidr: 192.0.2.0/24, gateway: 192.0.2.1, vip: 192.0.2.9, loadBalancerPool: 192.0.2.20-192.0.2.30}",
		"servers": "[{name: s, address: 192.0.2.10, vmId: 110}]",
	}
	for pair := range slices.Chunk(keysAndValues, 2) {
		config[pair[0]] = pair[1]
	}
	return FromConfig("test", config, []string{"registryCredentials"})
}

func publicKey(t *testing.T, seed byte) string {
	key, err := ssh.NewPublicKey(ed25519.NewKeyFromSeed(slices.Repeat([]byte{seed}, ed25519.SeedSize)).Public())
	require.NoError(t, err)
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

func TestWrongUpkeepSettingsNameTheKeyAndTheRemedyAndNoSecret(t *testing.T) {
	key := publicKey(t, 1)
	for _, c := range []struct{ key, value, refusal string }{
		{"k3s", "{serverConfig: {token: hunter2}}", "k3s.serverConfig.token: is set by coldstart; remove it"},
		{"k3s", "{serverConfig: {--cluster-cidr+: 10.0.0.0/8}}", "use network.podCidr"},
		{"k3s", "{serverConfig: {cluster-domain: home}}", "k3s.serverConfig.cluster-domain: must be the same on every server"},
		{"k3s", "{serverConfig: {cluster-reset: true}}", "coldstart restore etcd"},
		{"k3s", "{serverConfig: {disable: ['metrics-server,kube-vip']}}", `disable[0]: "kube-vip" cannot be disabled`},
		{"k3s", "{serverConfig: {etcd-arg: [--force-new-cluster]}}", "etcd-arg[0]: force-new-cluster would change"},
		{"k3s", "{nodeConfig: {kubelet-arg: [max-pods=9, system_reserved+=cpu=1]}}", "kubelet-arg[1]: system_reserved is set by coldstart; remove it, and use reservedMemory"},
		{"k3s", "{nodeConfig: {kubelet-arg: [max-pods 200]}}", "write it as name=value"},
		{"k3s", "{nodeConfig: {kubelet-arg: [{max-pods: 200}]}}", "kubelet-arg[0]: must be a single value"},
		{"k3s", `{nodeConfig: {kubelet-arg: "a=b\nc=d"}}`, "several lines"},
		{"k3s", "{nodeConfig: {kubelet-args: [max-pods=200]}}", "did you mean kubelet-arg?"},
		{"k3s", "{nodeConfig: {max-pods: 200}}", "goes under kubelet-arg"},
		{"k3s", "{nodeConfig: {kubelet-arg: a=b, kubelet-arg+: c=d}}", "is given twice"},
		{"k3s", "{nodeConfig: {tls-san: a.test}}", "move it to k3s.serverConfig"},
		{"k3s", "{nodeConfig: {debug: maybe}}", "write true or false"},
		{"k3s", "{nodeConfig: {debug: }}", "empty value"},
		{"k3s", "{nodeConfig: {snapshotter: [a, b]}}", "takes one value"},
		{"os", "{generation: 0}", "os.generation"},
		{"ssh", "{authorizedKeys: ['-----BEGIN OPENSSH PRIVATE KEY----- hunter2']}", "ssh.authorizedKeys[0]: is a private key"},
		{"ssh", "{authorizedKeys: ['" + key + "', hunter2]}", "ssh.authorizedKeys[1]: is not an SSH public key"},
		{"ssh", "{authorizedKeys: ['']}", "is not an SSH public key"},
		{"ssh", "{authorizedKeys: ['restrict " + key + "']}", "remove what stands before"},
		{"ssh", "{authorizedKeys: ['" + key + " me " + key + "']}", "two keys on one line"},
		{"registryCredentials", "hunter2", "registryCredentials: line 1 is not a registry, a user and a password"},
		{"registryCredentials", "ghcr.io/hunter2 me hunter2", "with no path"},
		{"registryCredentials", "docker.io a hunter2\nindex.docker.io b hunter2", "line 2 repeats"},
	} {
		_, problems := readUpkeep(c.key, c.value)
		assert.ErrorContains(t, problems.Err(), c.refusal, c.value)
		assert.NotContains(t, fmt.Sprint(problems), "hunter2")
	}
}

func TestServersGetBothSetsOfK3sOptions(t *testing.T) {
	s, problems := readUpkeep("k3s", "{nodeConfig: {kubelet-arg+: max-pods=200, debug: yes, v: 1}, serverConfig: {kubelet-arg: [--a=b], v: 2, tls-san: []}}")
	require.NoError(t, problems.Err())
	assert.Equal(t, K3sOptions{"kubelet-arg": {"max-pods=200", "--a=b"}, "debug": {"true"}, "v": {"2"}}, s.K3s.ForServers())
	assert.Equal(t, K3sOptions{"kubelet-arg": {"max-pods=200"}, "debug": {"true"}, "v": {"1"}}, s.K3s.NodeConfig)
}

func TestALaterK3sMayHaveOptionsThatAreNotKnownHere(t *testing.T) {
	s, problems := readUpkeep("k3s", "{nodeConfig: {brand-new-thing: x}}", "versions", "{k3s: v1.99.0+k3s1}")
	require.NoError(t, problems.Err())
	assert.Contains(t, fmt.Sprint(problems), "passed on unchecked")
	assert.Equal(t, K3sOptions{"brand-new-thing": {"x"}}, s.K3s.NodeConfig)
}

func TestEveryFlagOfK3sIsJudged(t *testing.T) {
	folder := os.Getenv("COLDSTART_UPSTREAM")
	if folder == "" {
		t.Skip("COLDSTART_UPSTREAM does not name a folder of upstream schemas")
	}
	flags := func(role string) []string {
		text, err := os.ReadFile(filepath.Join(folder, "k3s", role+"-flags.txt"))
		require.NoError(t, err)
		return strings.Fields(string(text))
	}
	server, agent := flags("server"), flags("agent")
	assert.Equal(t, slices.Compact(slices.Sorted(slices.Values(slices.Concat(server, agent)))), slices.Sorted(maps.Keys(k3sFlags)))
	for name, flag := range k3sFlags {
		if flag.refusal == "" {
			assert.Contains(t, server, name)
			assert.Equal(t, flag.serverOnly, !slices.Contains(agent, name), name)
		}
	}
}

func TestAuthorizedKeysAreTheSameHoweverTheyAreWritten(t *testing.T) {
	a, b := publicKey(t, 1), publicKey(t, 2)
	for _, written := range []string{`["%s me@example.com", " %s  it's $(me) ", "%[1]s"]`, `"# ours\r\n%[2]s\r\n\r\n%[1]s x\r\n"`} {
		s, problems := readUpkeep("ssh", "{authorizedKeys: "+fmt.Sprintf(written, a, b)+"}")
		require.NoError(t, problems.Err())
		assert.Equal(t, slices.Sorted(slices.Values([]string{a, b})), s.SSH.AuthorizedKeys)
	}
}

func TestARegistrysPasswordIsTheRestOfItsLine(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 2)), []rune(`a1 #:"'\${}*&é`)
	for range 200 {
		password := make([]rune, 1+random.IntN(12))
		for i := range password {
			password[i] = letters[random.IntN(len(letters))]
		}
		want := strings.TrimSpace(string(password) + "x")
		s, problems := readUpkeep("registryCredentials", "\ufeff# mine\r\nhttps://index.docker.io/v1/ \t me  "+want+" \r\n\r\nReg.test:5000 robot$a b\r\n")
		require.NoError(t, problems.Err())
		logins, err := s.RegistryLogins()
		require.NoError(t, err)
		require.Equal(t, map[string]RegistryLogin{"registry-1.docker.io": {"me", NewSecret(want)}, "reg.test:5000": {"robot$a", NewSecret("b")}}, logins)
	}
}
