// Package cilium is what real Cilium needs of a node in the lab: the mounts and the
// cgroup that its containers would have, and network namespaces for pods.
package cilium

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"coldstart/lab/internal/network"
	"coldstart/lab/internal/sandbox"
)

// The names of Cilium's programs in the toolbox.
const (
	Agent    = "cilium-agent"
	Operator = "cilium-operator-generic"
	Plugin   = "cilium-cni"
)

// ClangDir holds the compiler with which an agent builds its datapath.
const ClangDir = "/usr/lib/llvm-19/bin"

// Packages maps the system programs that an agent runs to Debian's packages.
var Packages = map[string]string{"clang-19": "clang-19", "iptables": "iptables", "ipset": "ipset"}

// Overrides are all that the lab changes in the chart's ConfigMap.
var Overrides = map[string]string{
	// Envoy cannot be built from a Go module, so a stand-in writes the Gateways' status.
	"enable-envoy-config": "false", "enable-gateway-api": "false",
	// These need a further program from the image, and only report.
	"enable-health-checking": "false", "enable-endpoint-health-checking": "false",
	// The image's paths.
	"lib-dir": libDir, "procfs": "/proc",
	// The pod's host paths.
	"socket-path": socket, "write-cni-conf-when-ready": nodeRoot + ConfigDir + "/05-cilium.conflist",
}

const (
	runDir     = "/run/cilium"
	libDir     = runDir + "/lib"
	cgroupRoot = runDir + "/cgroupv2"
	nodeRoot   = runDir + "/node"
	socket     = nodeRoot + runDir + "/cilium.sock"
)

// ConfigDir is where a container runtime looks for its network.
const ConfigDir = "/etc/cni/net.d"

// Node is one boot of a machine. What it started ends when it is closed, or its context ends.
type Node struct {
	// Network is the machine's own.
	Network *network.Namespace
	// Root is where the machine's files are.
	Root   string
	cgroup *os.File
	// work runs on the one thread that is in the node's namespaces.
	work chan func()
	off  <-chan struct{}
	// Close is the machine's loss of power.
	Close context.CancelFunc
}

// NewNode joins the machine whose first process has the given id. source is the folder of Cilium's module,
// and is empty where Cilium is a stand-in.
func NewNode(ctx context.Context, name string, pid int, source string) (*Node, error) {
	n := &Node{work: make(chan func()), Root: fmt.Sprintf("/proc/%d/root", pid)}
	dir, err := os.MkdirTemp(sandbox.UnifiedCgroup(), name+"-")
	if err != nil {
		return nil, err
	}
	if n.Network, err = network.Of(pid); err != nil {
		return nil, err
	}
	if n.cgroup, err = os.Open(dir); err != nil {
		return nil, errors.Join(err, n.Network.Close())
	}
	ctx, n.Close = context.WithCancel(ctx)
	n.off = ctx.Done()
	mounted := make(chan error, 2)
	go func() {
		mounted <- n.Network.Do(func() error {
			if err := n.mount(dir, source); err != nil {
				return err
			}
			for mounted <- nil; ; {
				select {
				case do := <-n.work:
					do()
				case <-n.off:
					return nil
				}
			}
		})
		_ = errors.Join(n.Network.Close(), n.cgroup.Close())
	}()
	if err := <-mounted; err != nil {
		n.Close()
		return nil, fmt.Errorf("mounts for Cilium on %s: %w", name, err)
	}
	return n, nil
}

// mount gives the calling thread a BPF file system and a cgroup root of its own. Of the
// sysctls, it may write only those of its network namespace.
func (n *Node) mount(cgroup, source string) error {
	if source == "" {
		return nil
	}
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	return cmp.Or(
		sandbox.Mount("sysfs", "/sys", unix.MS_RDONLY), sandbox.Mount("bpf", "/sys/fs/bpf", 0),
		sandbox.Bind(sandbox.WritableProc+"/sys/net", "/proc/sys/net", true),
		sandbox.Tmpfs(runDir), sandbox.Bind(cgroup, cgroupRoot, true), os.Symlink(n.Root, nodeRoot),
		// A copy, since the agent sets the modes of these files.
		os.CopyFS(libDir+"/bpf", os.DirFS(filepath.Join(source, "bpf"))))
}

// Start starts a command on the node, in its cgroup.
func (n *Node) Start(cmd *exec.Cmd) error {
	// The signal comes when the thread that started the command ends.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, UseCgroupFD: true, CgroupFD: int(n.cgroup.Fd()), Cloneflags: syscall.CLONE_NEWCGROUP}
	started := make(chan error, 1)
	select {
	case n.work <- func() { started <- cmd.Start() }:
		return <-started
	case <-n.off:
		return errors.New("the node is off")
	}
}
