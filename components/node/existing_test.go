package node

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/shell"
)

// onMachine runs a script whose /etc and /var are a fresh folder with these files.
func onMachine(t *testing.T, script string, files ...string) (string, error) {
	root := t.TempDir()
	for _, file := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(root+file), 0o755))
		require.NoError(t, os.WriteFile(root+file, []byte("ssh-ed25519 KEY root@nuc\n"), 0o644))
	}
	script = strings.NewReplacer(" /etc/", " "+root+"/etc/", "</etc/", "<"+root+"/etc/", " /var/", " "+root+"/var/").Replace(script)
	program, err := shell.Program(script, map[string]string{"NAME": "nuc", "ADDRESS": "192.0.2.14"})
	require.NoError(t, err)
	bash := exec.CommandContext(t.Context(), "bash", "-s")
	bash.Stdin = strings.NewReader(program)
	printed, err := bash.CombinedOutput()
	return string(printed), err
}

func TestOnlyABlankMachineIsTaken(t *testing.T) {
	const hostKey, debian = "/etc/ssh/ssh_host_ed25519_key.pub", `
own=192.0.2.14 programs='apt-get systemctl' active=ssh.service
ip() { echo "2: eth0 inet $own/24 scope global eth0"; }
command() { [[ " $programs " == *" $2 "* ]]; }
systemctl() { [[ $3 == "$active" ]]; }
`
	printed, err := onMachine(t, debian+shell.Obstacle+file("contact.sh"), hostKey)
	require.NoError(t, err, printed)
	assert.Equal(t, "ssh-ed25519 KEY\n", printed)

	for _, c := range []struct{ change, file, refusal string }{
		{"own=192.0.2.140", hostKey, "nuc does not have the address 192.0.2.14"},
		{"programs=systemctl", hostKey, "nuc has no apt"},
		{"programs+=' pveversion'", hostKey, "nuc is a Proxmox host"},
		{"programs+=' k3s'", hostKey, "nuc already has k3s"},
		{"", "/etc/systemd/system/k3s-agent.service", "nuc already has k3s"},
		{"", "/var/lib/rancher/k3s/server/token", "nuc already has k3s"},
		{"active=rke2-agent.service", hostKey, "as the service rke2-agent"},
		{"", "/etc/ssh/ssh_host_rsa_key.pub", "nuc has no Ed25519 host key"},
	} {
		printed, err := onMachine(t, debian+c.change+"\n"+shell.Obstacle+file("contact.sh"), c.file)
		assert.Error(t, err, c.refusal)
		assert.Contains(t, printed, c.refusal)
	}
}

func TestTwoDisksCannotShareAFileSystem(t *testing.T) {
	printed, err := onMachine(t, file("disks.sh")+"use_folders <<<'scsi1 data /var/mnt/data 1\nscsi2 bulk /var/mnt/bulk 1'")
	require.Error(t, err)
	assert.Contains(t, printed, "disk bulk of nuc shares a file system")
}

func TestARemovedMachineGivesUpTheVPNAddress(t *testing.T) {
	printed, err := onMachine(t, `
timeout() { echo "${*:2}"; }
ip() { if [[ $* == *show* ]]; then echo "2: eth0    inet ${*: -1} scope global eth0"; else echo "ip $*"; fi; }
echo '192.0.2.14 192.0.2.99 5,32 0 0' > /etc/coldstart/egress-address
`+file("stop.sh"), "/etc/systemd/system/k3s-agent.service", "/etc/systemd/system/egress-address.service", "/etc/coldstart/egress-address")
	require.NoError(t, err, printed)
	assert.Equal(t, "systemctl disable --quiet --now k3s-agent\nsystemctl disable --quiet --now egress-address\nip address del 192.0.2.99/32 dev eth0\n", printed)
}
