package k3s

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

const (
	shimName = "containerd-shim-runc-v2"
	shimFile = "/run/k3s/shim.pid"
)

// ContainersCommand prints a line for each container process of the node on which it runs.
// A line is never repeated by a later process.
var ContainersCommand = []string{"bash", "-c", `for p in /proc/[0-9]*; do
  IFS= read -rd '' name <"$p/cmdline" || continue
  [[ $name != *` + shimName + `* && $name != *kube-vip ]] || echo "${name##*/} started at tick $(cut -d' ' -f22 "$p/stat")"
done 2>/dev/null; true`}

func running(pid int, name string) bool {
	command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return strings.Contains(string(command), name)
}

// startShim keeps one idle process in place of the node's containers. Like them, it outlives k3s.
func startShim() error {
	var pid int
	saved, _ := os.ReadFile(shimFile)
	if _, err := fmt.Sscan(string(saved), &pid); err == nil && running(pid, shimName) {
		return nil
	}
	cmd := exec.Command("sleep", "infinity")
	cmd.Args[0], cmd.SysProcAttr = shimName+"-"+rand.Text()[:8], &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }()
	return writeFile(shimFile, fmt.Append(nil, cmd.Process.Pid))
}
