package machine

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sys/unix"

	"coldstart/lab/internal/sandbox"
)

var (
	//go:embed containers/before-k3s.sh
	beforeK3s []byte
	//go:embed containers/runc.sh
	runc []byte
)

// What every machine that runs containers shares with the others.
const (
	// Volumes has a folder for each of Longhorn's volumes, so that one follows its pod to any node.
	Volumes = sandbox.Shared + "/volumes"
	// Manifests are given to each k3s server to apply.
	Manifests = sandbox.Shared + "/manifests"
)

// prepareForContainers adds what a kubelet and containerd need to a disk that is about to become the root.
// Pods' logs are kept with the machine's journal.
func prepareForContainers(spec bootSpec) error {
	at := func(path string) string { return filepath.Join(spec.Disk, path) }
	podLogs := filepath.Join(spec.Logs, "pods")
	dropIn := []byte("[Service]\nExecStartPre=/run/before-k3s " + Manifests + " " + filepath.Dir(sandbox.Self) + "\n")
	if err := unix.Mount("sysfs", at("sys"), "sysfs", unix.MS_RDONLY|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mounting /sys: %w", err)
	}
	return errors.Join(
		sandbox.MountCgroups(spec.cgroup(), at("sys/fs/cgroup")), showSize(spec.Disk, spec.Hardware),
		sandbox.Bind(sandbox.Shared, at(sandbox.Shared), true),
		os.MkdirAll(podLogs, 0o755), sandbox.Bind(podLogs, at("var/log/pods"), true),
		os.RemoveAll(at("var/run")), os.Symlink("../run", at("var/run")),
		writeFile(at("run/before-k3s"), beforeK3s, 0o755), writeFile(at("run/lab-runc"), runc, 0o755),
		writeFile(at("etc/systemd/system/k3s.service.d/lab.conf"), dropIn, 0o644),
		writeFile(at("etc/systemd/system/k3s-agent.service.d/lab.conf"), dropIn, 0o644))
}

var memoryTotal = regexp.MustCompile(`MemTotal:.*`)

// showSize puts the VM's cores and memory where a kubelet reads them, so that pods are placed as they would be on it.
func showSize(root string, hardware Hardware) error {
	system, meminfo := filepath.Join(root, "sys/devices/system"), filepath.Join(root, "run/meminfo")
	host, err := os.ReadFile("/proc/meminfo")
	err = cmp.Or(err, sandbox.Tmpfs(system),
		writeFile(meminfo, memoryTotal.ReplaceAll(host, fmt.Appendf(nil, "MemTotal: %d kB", hardware.MemoryMiB<<10)), 0o444),
		sandbox.Bind(meminfo, filepath.Join(root, "proc/meminfo"), false),
		writeFile(system+"/cpu/online", fmt.Appendf(nil, "0-%d\n", hardware.Cores-1), 0o444))
	for core := range hardware.Cores {
		topology := fmt.Sprintf("%s/cpu/cpu%d/topology/", system, core)
		err = cmp.Or(err, writeFile(topology+"core_id", fmt.Appendln(nil, core), 0o444), writeFile(topology+"physical_package_id", []byte("0\n"), 0o444))
	}
	return err
}
