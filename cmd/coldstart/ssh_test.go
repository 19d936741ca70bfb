package main

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"

	"coldstart/components/record"
	"coldstart/components/shell"
	"coldstart/internal/atomicfile"
	"coldstart/internal/observe/observetest"
)

const adminKey = "marker-of-the-key"

var exportedKubeconfig = `apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: "https://api.invalid:6443", certificate-authority-data: Y2E=}}]
users: [{name: lab, user: {client-certificate-data: Y2VydA==, client-key-data: ` + base64.StdEncoding.EncodeToString([]byte(adminKey)) + `}}]
`

// deployed is a project whose one stack has one node, on loopback. The node repeats its command and input, and exits with 7.
type deployed struct {
	*testing.T
	dir string
}

func deploy(t *testing.T, kubeconfig string) deployed {
	key := observetest.NewKey(t)
	node := observetest.NewServer(t, key, func(command string, stdin io.Reader, stdout, _ io.Writer) int {
		_, _ = io.Copy(stdout, io.MultiReader(strings.NewReader(command+"|"), stdin))
		return 7
	})
	type entry struct {
		Value  string
		Secret bool
	}
	file, config := "config:\n", map[string]entry{"coldstart:sshPrivateKey": {key.Private, true}}
	for name, value := range map[string]string{
		"network":  `{"cidr": "192.0.2.0/24", "gateway": "192.0.2.1", "vip": "192.0.2.9", "loadBalancerPool": "192.0.2.20-192.0.2.30"}`,
		"servers":  fmt.Sprintf(`[{"name": "a", "address": "192.0.2.10", "vmId": 210, "ssh": {"host": %q, "port": %d}}]`, node.Forward.Host, node.Forward.Port),
		"proxmox":  `{"endpoint": "https://pve.invalid:8006"}`,
		"git":      `{"url": "https://git.invalid/lab.git"}`,
		"platform": `{"domain": "lab.invalid"}`,
	} {
		file += "  coldstart:" + name + ": " + value + "\n"
		config["coldstart:"+name] = entry{Value: value}
	}
	printed, err := json.Marshal(config)
	require.NoError(t, err)
	export := fmt.Sprintf(`{"deployment": {"resources": [
		{"urn": "urn:pulumi:lab::coldstart::pulumi:pulumi:Stack::coldstart-lab", "outputs": {"kubeconfig": %q}},
		{"urn": "urn:pulumi:lab::coldstart::%s::cluster/a/vm"},
		{"urn": "urn:pulumi:lab::coldstart::command:remote:Command::cluster/a/first-boot", "outputs": {"stdout": %q}}]}}`, kubeconfig, record.VMType, node.HostKey)
	observetest.Command(t, "pulumi", fmt.Sprintf(`case $1 in config) echo %s ;; stack) echo %s ;; esac`, shell.Quote(string(printed)), shell.Quote(export)))
	d := deployed{t, t.TempDir()}
	require.NoError(t, atomicfile.Batch{"Pulumi.lab.yaml": []byte(file)}.Commit(d.dir))
	return d
}

func (d deployed) runTo(out io.Writer, args ...string) (status int, complaint string) {
	root, stderr := newRoot(), &strings.Builder{}
	root.SetIn(strings.NewReader("input"))
	root.SetOut(out)
	root.SetErr(stderr)
	root.SetArgs(append([]string{"-C", d.dir}, args...))
	return execute(d.Context(), root), stderr.String()
}

func (d deployed) run(args ...string) (status int, printed string) {
	var out strings.Builder
	status, complaint := d.runTo(&out, args...)
	return status, out.String() + complaint
}

func TestSSHPassesOnTheCommandItsInputAndItsStatus(t *testing.T) {
	d := deploy(t, "")
	for _, line := range []string{"ssh a ls -s x", "ssh -s lab a ls -s x", "ssh a --stack lab ls -s x", "ssh a -- ls -s x"} {
		status, printed := d.run(strings.Fields(line)...)
		assert.Equal(t, 7, status, line)
		assert.Equal(t, "ls -s x|input", printed, line)
	}
}

func TestSSHDoesNotGuessANodeOrAStack(t *testing.T) {
	d := deploy(t, "")
	status, printed := d.run("ssh", "b")
	assert.Equal(t, 2, status)
	assert.Contains(t, printed, `stack lab has no node "b"; its nodes are a`)

	file, err := os.ReadFile(filepath.Join(d.dir, "Pulumi.lab.yaml"))
	require.NoError(t, err)
	require.NoError(t, atomicfile.Batch{"Pulumi.other.yaml": file}.Commit(d.dir))
	status, printed = d.run("ssh", "a", "true")
	assert.Equal(t, 2, status)
	assert.Contains(t, printed, "name a stack with --stack")
}

func TestACommandGetsAKubeconfigThatHoldsNoKeyAndDoesNotOutlastIt(t *testing.T) {
	status, printed := deploy(t, exportedKubeconfig).run("kubeconfig", "sh", "-c", `echo "$KUBECONFIG"; cat "$KUBECONFIG"; printenv COLDSTART_KUBE_CREDENTIAL; exit 3`)
	require.Equal(t, 3, status, printed)
	lines := strings.Split(strings.TrimSpace(printed), "\n")
	assert.NoFileExists(t, lines[0])
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(strings.Join(lines[1:len(lines)-1], "\n")))
	require.NoError(t, err)
	assert.Equal(t, "https://api.invalid:6443", config.Host)
	assert.Equal(t, "printenv", config.ExecProvider.Command)
	assert.Equal(t, []string{"COLDSTART_KUBE_CREDENTIAL"}, config.ExecProvider.Args)
	assert.NotContains(t, printed, "client-key-data")
	assert.Contains(t, lines[len(lines)-1], `"clientKeyData":"`+adminKey+`"`)
}

func TestARedirectedKubeconfigIsForItsOwnerAlone(t *testing.T) {
	file, err := os.OpenFile(filepath.Join(t.TempDir(), "config"), os.O_WRONLY|os.O_CREATE, 0o644)
	require.NoError(t, err)
	defer file.Close()
	status, complaint := deploy(t, exportedKubeconfig).runTo(file, "kubeconfig")
	require.Zero(t, status, complaint)
	info, err := file.Stat()
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	written, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	assert.Equal(t, exportedKubeconfig, string(written))
}

func TestKubeconfigSaysWhatIsMissing(t *testing.T) {
	for _, c := range []struct{ kubeconfig, line, want string }{
		{"", "kubeconfig", "no kubeconfig until a `pulumi up` has succeeded"},
		{"", "kubeconfig true", "no kubeconfig until a `pulumi up` has succeeded"},
		{"users: " + adminKey, "kubeconfig true", "cannot be read"},
		{exportedKubeconfig, "kubeconfig --tunnel", "a tunnel lasts as long as a command"},
		{exportedKubeconfig, "kubeconfig no-such-program", "install no-such-program"},
	} {
		status, printed := deploy(t, c.kubeconfig).run(strings.Fields(c.line)...)
		assert.NotZero(t, status, c.line)
		assert.Contains(t, printed, c.want)
		assert.NotContains(t, printed, adminKey)
	}
}
