//go:build realtools

package machine

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"coldstart/lab/internal/network"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/sandbox"
	"coldstart/lab/internal/systemd"
)

// TestMain lets the test binary play the parts of the lab's own.
func TestMain(m *testing.M) {
	role := map[string]func([]string) error{
		sandbox.StageMap: sandbox.Map, sandbox.StageInit: sandbox.Init, sandbox.StageCgroup: sandbox.HoldCgroup,
		RoleBoot: Boot, RoleManager: Manage, "systemctl": systemd.Systemctl,
	}[filepath.Base(os.Args[0])]
	if role == nil {
		os.Exit(m.Run())
	}
	var status proc.ExitError
	if err := role(os.Args[1:]); err != nil && !errors.As(err, &status) {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(int(status))
}

// inSandbox reports whether the test is in a sandbox. Outside, it runs the test
// again in one, with the environment variable KEPT naming a writable folder.
func inSandbox(t *testing.T) bool {
	t.Helper()
	if sandbox.Inside() == nil {
		return true
	}
	for _, program := range []string{"/usr/sbin/sshd", "/usr/bin/sudo", "/usr/sbin/ip", "/usr/sbin/nft", "/usr/sbin/mkfs.ext4"} {
		require.FileExists(t, program, "`make test-tools` installs it")
	}
	require.NoError(t, sandbox.Check())
	self, err := os.Executable()
	require.NoError(t, err)
	kept := t.TempDir()
	require.NoError(t, sandbox.Run(t.Context(), sandbox.Spec{
		Writable: []string{kept}, Programs: map[string]string{"lab": self},
		Args: []string{"test", "-test.run=^" + t.Name() + "$"}, Env: []string{"PATH=" + systemd.Path, "KEPT=" + kept},
	}))
	require.FileExists(t, filepath.Join(kept, "ran"))
	return false
}

func TestTheSandboxIsSealed(t *testing.T) {
	if !inSandbox(t) {
		return
	}
	require.NoError(t, os.WriteFile(filepath.Join(os.Getenv("KEPT"), "ran"), nil, 0o600))
	_, err := network.New()
	require.NoError(t, err)
	routes, err := os.ReadFile("/proc/net/route")
	require.NoError(t, err)
	require.Regexp(t, `^Iface.*\nuplink\t000012C6.*\n$`, string(routes), "the only route is the link to the lab's router")
	for _, path := range []string{"/etc", "/usr", "/var", "/proc/sys/kernel/panic"} {
		var mount syscall.Statfs_t
		require.NoError(t, syscall.Statfs(path, &mount))
		require.NotZero(t, mount.Flags&syscall.MS_RDONLY, "%s is writable", path)
	}
}

func TestASandboxLeavesNoCgroup(t *testing.T) {
	if sandbox.Inside() == nil {
		require.NoError(t, os.MkdirAll(sandbox.UnifiedCgroup()+"/machine/pod", 0o755))
		return
	}
	if err := sandbox.CheckContainers(); err != nil {
		t.Skip(err)
	}
	cgroups := func() []string {
		unified, _ := filepath.Glob("/sys/fs/cgroup/coldstart-lab-*")
		split, _ := filepath.Glob("/sys/fs/cgroup/*/coldstart-lab-*")
		return append(unified, split...)
	}
	before := cgroups()
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, sandbox.Run(t.Context(), sandbox.Spec{
		Containers: true, Programs: map[string]string{"lab": self}, Args: []string{"test", "-test.run=^" + t.Name() + "$"},
	}))
	require.Subset(t, before, cgroups())
}

func TestAMachine(t *testing.T) {
	if !inSandbox(t) {
		return
	}
	require.NoError(t, os.WriteFile(filepath.Join(os.Getenv("KEPT"), "ran"), nil, 0o600))
	subnet := netip.MustParsePrefix("192.0.2.1/24")
	lan, err := network.New()
	require.NoError(t, err)
	require.NoError(t, lan.Apply(network.Plan{Gateway: subnet, Routes: []netip.Prefix{subnet.Masked()}}))
	private, public, err := NewKey()
	require.NoError(t, err)
	boot := func(name, address string) *Machine {
		m, err := New(lan, t.TempDir(), Config{
			Name: name, User: "ops", Keys: []string{public}, Address: netip.MustParsePrefix(address), Gateway: subnet.Addr(), Listen: netip.MustParseAddrPort("0.0.0.0:22"),
		})
		require.NoError(t, err)
		require.NoError(t, errors.Join(m.SetDisks([]Disk{{Slot: 1, Serial: "data", GiB: 8}}), m.PowerOn(Hardware{})))
		t.Cleanup(m.Kill)
		return m
	}
	m := boot("a", "192.0.2.2/24")
	boot("b", "192.0.2.3/24")
	signer, err := ssh.ParsePrivateKey([]byte(private))
	require.NoError(t, err)
	run := func(script string) string {
		var client *ssh.Client
		require.NoError(t, proc.Wait(t.Context(), "sshd", time.Minute, func() error {
			client, err = ssh.Dial("tcp", net.JoinHostPort(m.Address().String(), "22"), &ssh.ClientConfig{
				User: "ops", Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: ssh.InsecureIgnoreHostKey(), Timeout: time.Second, //nolint:gosec // our own machine
			})
			return err
		}))
		defer client.Close()
		session, err := client.NewSession()
		require.NoError(t, err)
		output, _ := session.CombinedOutput("sudo -n bash -c '" + script + "'")
		return string(output)
	}

	for _, c := range [][2]string{
		{"cloud-init status --wait; hostname", "done\na\n"},
		{"apt-get update", "Could not get lock"},
		{"apt-get update; apt-get install -y open-iscsi", "Could not get lock"},
		{"apt-get install -y open-scsi", "Unable to locate package open-scsi"},
		{"apt-get install -y open-iscsi; systemctl enable iscsid; dpkg-query -W open-iscsi", "open-iscsi\t1"},
		{"echo net.bridge.bridge-nf-call-iptables = 1 >/etc/sysctl.d/a.conf; sysctl -q -p /etc/sysctl.d/a.conf", "cannot stat"},
		{"modprobe br-netfilter; sysctl -q --system && echo set to $(cat /run/sysctl/net.bridge.*)", "set to 1\n"},
		{"sysctl -w vm.panic_on_oom=1", "does not know"},
		{"apt-get purge -y open-iscsi", "Invalid operation"},
		{`dpkg-query -W -f "\${Status}" open-iscsi`, "install ok installed"},
		{"dpkg-query -W nfs-common", "no packages found"},
		{"echo dbus 2 Debian >/var/lib/archive; apt-get -q -y update; apt-get -q -y --with-new-pkgs upgrade", "1 upgraded"},
		{"journalctl --unit iscsid --boot --lines 5 --output cat --no-pager", "No entries"},
		{"systemctl start iscsid; journalctl -u iscsid -n 1 --since @1", "Starting iscsid.service"},
		{"journalctl -u ssh --since @4000000000 | wc -l | sed s/^/lines=/", "lines=0"},
		{"journalctl -u ssh --follow", "does not know"},
		{"modprobe nosuch", "not found"},
		{"test -w /proc/sys/kernel/panic || test -w /usr/bin || test -e /run/lab/disks || echo sealed", "sealed"},
		{"mkdir /mnt/d; echo LABEL=data /mnt/d ext4 nofail >/etc/fstab; mount /mnt/d", "can't find LABEL=data"},
		{"mkfs.ext4 -q -L data /dev/disk/by-id/*_data; mount /mnt/d && echo kept | tee /mnt/d/file", "kept"},
	} {
		require.Contains(t, run(c[0]), c[1], c[0])
	}

	m.Kill()
	require.NoError(t, m.PowerOn(Hardware{}))
	require.Contains(t, run("cloud-init status --wait; cat /mnt/d/file; systemctl is-active iscsid"), "kept\nactive\n")

	const reach = "timeout 2 head -c4 </dev/tcp/192.0.2.3/22"
	require.Equal(t, "SSH-", run(reach))
	require.NoError(t, m.Isolate(true))
	require.Equal(t, "124\n", run(`timeout 1 bash -c "`+reach+`"; echo $?`))
	require.NoError(t, m.Isolate(false))
	require.Equal(t, "SSH-", run(reach))
}
