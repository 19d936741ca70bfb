package check

import (
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/check/projecttest"
	"coldstart/internal/finding"
)

// The rule reports only what it finds named in the policy, so a rewording of that could silence it.
func TestTheShippedPolicyIsUnderstood(t *testing.T) {
	for access, spec := range map[string]string{
		"devices.coldstart/igpu, hostNetwork": `{hostNetwork: true, nodeSelector: {devices.coldstart/igpu: "true"}, containers: [{resources: {limits: {devices.coldstart/igpu: 1}}}]}`,
		"hostIPC, hostPID, hostPath":          "{hostIPC: true, hostPID: true, volumes: [{hostPath: {path: /}}], containers: [{name: c}]}",
		"hostPort, privileged":                "{containers: [{ports: [{hostPort: 80}], securityContext: {privileged: true}}]}",
	} {
		p := projecttest.Copy(t, "../..")
		p.Add(t, "gitops/apps/wave-1/pod.yaml", "{apiVersion: v1, kind: Pod, metadata: {name: greedy, namespace: whoami}, spec: "+spec+"}")
		findings, err := StackFile(string(p), "prod")
		require.NoError(t, err)
		var said string
		for _, f := range findings {
			if f.Rule == finding.HostAccess {
				said += f.Message
			}
		}
		require.Contains(t, said, "uses "+access+",")
	}
}
