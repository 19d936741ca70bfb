package node

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"coldstart/components/shell"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// baselineStubs stand for every command that would change a machine. apt-get prints what it is asked to install.
const baselineStubs = `
exec 3>&1
modprobe() { :; }
inventory() { :; }
sysctl() { :; }
systemctl() { :; }
timeout() { while [[ $1 != apt-get && $1 != systemctl ]]; do shift; done; "$@"; }
apt-get() { [[ $* != *install* ]] || { echo "$*" >&3; printf '%s\n' "$@" >>installed; }; }
dpkg-query() { grep -qsxF "${*: -1}" installed && echo 'install ok installed'; }
`

// folder is a machine whose /etc and /run are in a temporary folder.
type folder struct {
	*testing.T
	root string
}

func newFolder(t *testing.T, osRelease string) folder {
	f := folder{t, t.TempDir()}
	f.write("etc/os-release", osRelease)
	f.write("run/.keep", "")
	return f
}

func (f folder) write(name, text string) {
	require.NoError(f, os.MkdirAll(filepath.Dir(filepath.Join(f.root, name)), 0o700))
	require.NoError(f, os.WriteFile(filepath.Join(f.root, name), []byte(text), 0o600))
}

func (f folder) read(name string) string {
	text, err := os.ReadFile(filepath.Join(f.root, name))
	require.NoError(f, err)
	return string(text)
}

// baseline runs the script, and returns what it asked apt to install.
func (f folder) baseline(more map[string]string) string {
	vars := map[string]string{
		"NAME": "n1", "DNS": "192.0.2.1", "RESOLV_CONF": "etc/resolv.conf", "ROOT_GIB": "0", "DISKS": "", "TIMEOUT": "1",
		"GUEST_AGENT": "false", "EXISTING": "false", "UNINSTALL": "none", "HOLD_UPGRADES": "false", "GPU_DRIVERS": "false",
	}
	maps.Copy(vars, more)
	moved := strings.NewReplacer("/etc/", "./etc/", "/run/", "./run/", "/usr/", "./usr/").Replace(file("baseline.sh"))
	program, err := shell.Program(baselineStubs+moved, vars)
	require.NoError(f, err)
	bash := exec.CommandContext(f.Context(), "bash", "-s")
	bash.Dir, bash.Stdin = f.root, strings.NewReader(program)
	out, err := bash.CombinedOutput()
	require.NoError(f, err, string(out))
	return string(out)
}

const debian13 = "ID=debian\nVERSION_ID=\"13\"\n"

func TestTheKubeletsKernelSettingsOutlastABoot(t *testing.T) {
	f := newFolder(t, debian13)
	f.baseline(nil)
	// From setupKernelTunables, in Kubernetes's pkg/kubelet/cm.
	assert.Subset(t, strings.Split(f.read("etc/sysctl.d/90-coldstart.conf"), "\n"), []string{
		"vm.overcommit_memory = 1", "vm.panic_on_oom = 0", "kernel.panic = 10", "kernel.panic_on_oops = 1",
		"kernel.keys.root_maxkeys = 1000000", "kernel.keys.root_maxbytes = 25000000",
	})
}

func TestDailyUpgradesCanBeSwitchedOffAndOn(t *testing.T) {
	const file = "etc/apt/apt.conf.d/99coldstart"
	f := newFolder(t, debian13)
	f.baseline(map[string]string{"HOLD_UPGRADES": "true"})
	assert.Equal(t, "APT::Periodic::Unattended-Upgrade \"0\";\n", f.read(file))
	f.baseline(nil)
	assert.NoFileExists(t, filepath.Join(f.root, file))
}

func TestAGPUGetsItsDriversOnce(t *testing.T) {
	const sources, mark = "etc/apt/sources.list.d/debian.sources", "run/coldstart-new-drivers"
	gpu := map[string]string{"GPU_DRIVERS": "true"}
	for osRelease, want := range map[string]struct{ packages, components string }{
		debian13:                          {"firmware-amd-graphics firmware-intel-graphics", "main non-free-firmware"},
		"ID=debian\nVERSION_ID=\"12\"":    {"firmware-amd-graphics firmware-misc-nonfree", "main non-free-firmware"},
		"ID=ubuntu\nVERSION_ID=\"24.04\"": {"linux-image-generic", "main"},
	} {
		f := newFolder(t, osRelease)
		f.write(sources, "Suites: stable\nComponents: main\n")
		f.write("etc/apt/sources.list", "deb http://archive.test stable main\n")
		assert.NotContains(t, f.baseline(nil), want.packages)
		assert.NoFileExists(t, filepath.Join(f.root, mark))

		assert.Contains(t, f.baseline(gpu), want.packages)
		require.NoError(t, os.Remove(filepath.Join(f.root, mark)))

		assert.Empty(t, f.baseline(gpu))
		assert.NoFileExists(t, filepath.Join(f.root, mark), "a second run asks for a reboot")
		assert.Equal(t, "Suites: stable\nComponents: "+want.components+"\n", f.read(sources))
		assert.Equal(t, "deb http://archive.test stable "+want.components+"\n", f.read("etc/apt/sources.list"))
	}
}
