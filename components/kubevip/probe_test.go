package kubevip

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/shell"
)

func TestAVIPThatAnswersIsNotEnough(t *testing.T) {
	if _, err := exec.LookPath("jq"); err != nil {
		t.Skip("the node scripts need jq, which is not installed")
	}
	const (
		stub    = `k3s() { case $* in *daemonsets*) echo "$OBJECTS" ;; *"get nodes"*) echo "$NODES" ;; *"get pods"*) echo '{"items": []}' ;; esac; }` + "\n"
		nodes   = `{"items": [{"metadata": {"name": "s1"}, "status": {"conditions": [{"type": "Ready", "status": %q}]}}]}`
		objects = `{"items": [
  {"kind": "DaemonSet", "metadata": {"generation": 2, "annotations": {"coldstart.dev/manifest": %q}}, "status": {"observedGeneration": 2}},
  {"kind": "ControllerRevision", "revision": 2, "metadata": {"labels": {"controller-revision-hash": "new"}}},
  {"kind": "ControllerRevision", "revision": 1, "metadata": {"labels": {"controller-revision-hash": "old"}}},
  {"kind": "Pod", "metadata": {"labels": {"controller-revision-hash": %q}}, "spec": {"nodeName": "s1"},
   "status": {"conditions": [{"type": "Ready", "status": %q}]}}]}`
	)
	for name, c := range map[string]struct{ manifest, pod, podReady, nodeReady, want string }{
		"all is up to date, before the CNI": {"new", "new", "True", "False", ""},
		"k3s has not read the manifest":     {"old", "new", "True", "True", "its DaemonSet"},
		"the old pod still runs":            {"new", "old", "True", "True", "its pod on s1"},
		"the new pod does not start":        {"new", "new", "False", "True", "its pod on s1"},
		"its server is off":                 {"new", "old", "False", "Unknown", ""},
	} {
		t.Run(name, func(t *testing.T) {
			program, err := shell.Program(stub+file("probe.sh"), map[string]string{
				"VIP": "v", "URL": "u", "DIGEST": "new", "INTERFACE": "", "TIMEOUT": "0",
				"OBJECTS": fmt.Sprintf(objects, c.manifest, c.pod, c.podReady), "NODES": fmt.Sprintf(nodes, c.nodeReady),
			})
			require.NoError(t, err)
			cmd := exec.CommandContext(t.Context(), "bash", "-s")
			cmd.Stdin = strings.NewReader(program)
			printed, err := cmd.CombinedOutput()
			assert.Equal(t, c.want == "", err == nil, "%s", printed)
			assert.Contains(t, string(printed), c.want)
		})
	}
}
