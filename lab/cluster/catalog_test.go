//go:build realtools

package cluster_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/lab/cluster"
	"coldstart/lab/cluster/testbed"
)

const (
	plainApp = `apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: plain
image: docker.io/traefik/whoami:v1.11.0
egress: vpn
env:
  HASH: $2y$10$abc ${x:-y}
  NUMBER: ${NUMBER}
ports: [{port: 80}, {port: 53, protocol: udp}, {port: 53, protocol: tcp}]
exposure: public
auth: {mode: oidc}
manifests:
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: once}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: once, image: "docker.io/library/busybox:1.37.0"}]}}}
`
	chartApp = `---
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: charted
chart: {repository: "https://kubernetes-sigs.github.io/headlamp", name: headlamp, version: "${HEADLAMP_VERSION}"}
`
)

// The rehearsal applies the shipped examples. These are the kinds of app that they leave out.
func TestTheCatalogsOtherKindsOfAppAreAdmitted(t *testing.T) {
	stack := os.Getenv("COLDSTART_TESTBED_STACK")
	if stack == "" {
		t.Skip("set COLDSTART_TESTBED_STACK to a stack's name")
	}
	define := func(p *testbed.Project, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(p.Dir, "gitops/apps/services/test.yaml"), []byte(text), 0o644))
		out, err := exec.Command(p.CLI, "--dir", p.Dir, "apps").CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	p := testbed.Platform(t, stack, func(p *testbed.Project) {
		p.Set(t, "platform.vpn", map[string]string{"node": p.Settings(t).Servers[0].Name, "address": "10.8.0.2"})
		p.Set(t, "apps.vars.NUMBER", "8080")
		for _, option := range []string{"vms", "monitoring", "backups"} {
			p.Set(t, "platform."+option+".enabled", false)
		}
		define(p, plainApp+chartApp)
	})
	p.Wait(t)
	timeline, err := cluster.ReadTimeline(p.Logs)
	require.NoError(t, err)
	assert.Empty(t, timeline.Failures)

	env, err := p.Kubectl("get", "-n", "plain", "deployment/plain", "-o", `jsonpath={.spec.template.spec.containers[0].env[3:].value}`)
	require.NoError(t, err)
	assert.Equal(t, "$2y$10$abc ${x:-y} 8080", env)
	p.Await(t, "Running", "get", "-n", "charted", "pods")

	// A Deployment that gains a volume changes strategy, and a release is uninstalled by the wave it leaves.
	define(p, plainApp+"storage: [{path: /data, size: 1Gi}]\n"+chartApp+"dependsOn: [plain]\n")
	p.Up(t)
	p.Wait(t)
	p.Await(t, "Bound", "get", "-n", "plain", "persistentvolumeclaim/data")
	p.Await(t, "apps-wave-1", "get", "-n", "charted", "helmrelease/charted", "--show-labels")
	p.Await(t, "Running", "get", "-n", "charted", "pods")
}
