package cilium

import (
	"cmp"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"coldstart/components/shell"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// run runs a script after stubs, which are bash functions, and returns all that it printed.
func run(t *testing.T, stubs, script string, vars map[string]string) (string, error) {
	t.Helper()
	vars["TIMEOUT"] = cmp.Or(vars["TIMEOUT"], "0")
	program, err := shell.Program(stubs+"\n"+script, vars)
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), "bash", "-s")
	cmd.Stdin = strings.NewReader(program)
	printed, err := cmd.CombinedOutput()
	return string(printed), err
}

func TestOnlyAClusterWithoutCiliumGetsItInstalled(t *testing.T) {
	for name, c := range map[string]struct{ answers, want string }{
		"Helm has installed it": {`*"get secrets"*) echo secret/v1 ;;`, ""},
		"Flux owns it":          {`*"get crd"*) echo crd ;; *"get helmreleases"*) echo helmrelease/cilium ;;`, ""},
		"the API is silent":     {`*"get secrets"*) return 1 ;;`, "Cilium was not touched"},
		"Flux cannot be asked":  {`*"get crd"*) echo crd ;; *"get helmreleases"*) return 1 ;;`, "Cilium was not touched"},
		"nobody has it":         {`*"get crd"*) echo crd ;;`, "installing"},
	} {
		t.Run(name, func(t *testing.T) {
			printed, _ := run(t, `k3s() { case $* in `+c.answers+` esac; }; mktemp() { fail installing; }`, file("install.sh"), map[string]string{
				"RELEASE": ReleaseName, "NAMESPACE": Namespace, "REPOSITORY": "r", "VERSION": "1", "VALUES": "{}", "HELM_URL": "u",
			})
			assert.Contains(t, printed, c.want)
			assert.Equal(t, c.want == "", printed == "")
		})
	}
}

func TestTheCRDsAreAppliedAcrossARestartOfK3s(t *testing.T) {
	const stubs = `fetch() { :; }; sleep() { back=true; }; timeout() { "${@:2}"; }; jq() { :; }
k3s() { ${back:-false} || fail connection refused; [[ $2 != apply ]] || echo customresourcedefinition/gateways; }`
	printed, err := run(t, stubs, file("gateway_api.sh"), map[string]string{"URL": "u", "SHA256": "", "TIMEOUT": "60"})
	require.NoError(t, err, printed)
	printed, _ = run(t, stubs, file("gateway_api.sh"), map[string]string{"URL": "u", "SHA256": ""})
	assert.Contains(t, printed, "kubectl says: error: connection refused")
}

func TestOnlyAnUntouchedNodeMayBeOff(t *testing.T) {
	verify := func(status, mayBeOff string) error {
		_, err := run(t, `k3s() { if [[ $* == *"get nodes"* ]]; then echo "$LIST"; else echo '{"items": []}'; fi; }`, file("verify.sh"), map[string]string{
			"NODES": "s1", "MAY_BE_OFF": mayBeOff, "VIP": "v", "URL": "u",
			"LIST": fmt.Sprintf(`{"items": [{"metadata": {"name": "s1"}, "status": {"conditions": [{"type": "Ready", "status": %q}]}}]}`, status),
		})
		return err
	}
	require.NoError(t, verify("Unknown", "s0\ns1"))
	assert.Error(t, verify("Unknown", "s10"))
	assert.Error(t, verify("False", "s1"), "its kubelet runs, and it has no agent")
}
