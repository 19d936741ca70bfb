package k3s

import (
	"fmt"
	"os"
	"strings"
)

// sysctlDir is where the lab's sysctl keeps the values that were set since the machine booted.
const sysctlDir = "/run/sysctl/"

// tuneKernel sets the sysctls that a kubelet needs. With protect-kernel-defaults it only demands them.
// A kernel boots with 0 for each, whatever the host of the lab has.
func (n *node) tuneKernel() error {
	for _, setting := range []string{"vm.overcommit_memory=1", "vm.panic_on_oom=0", "kernel.panic=10", "kernel.panic_on_oops=1"} {
		key, want, _ := strings.Cut(setting, "=")
		text, err := os.ReadFile(sysctlDir + key)
		if err != nil {
			text = []byte("0")
		}
		if got := strings.TrimSpace(string(text)); got != want && n.config.on("protect-kernel-defaults") {
			return kubeletRefusal{fmt.Errorf("invalid kernel flag: %s, expected value: %s, actual value: %s", strings.ReplaceAll(key, ".", "/"), want, got)}
		}
		if err := writeFile(sysctlDir+key, []byte(want+"\n")); err != nil {
			return err
		}
	}
	return nil
}
