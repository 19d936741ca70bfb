package machine

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"embed"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/sandbox"
	"coldstart/lab/internal/systemd"
)

//go:embed shims/*.sh
var shims embed.FS

const userID = 1000

// local is the disk's /usr/local, which is mounted over the host's /usr.
const local = ".local"

// borrowed are the parts of the host's /etc that its programs need in order to run.
var borrowed = []string{"/etc/alternatives", "/etc/ld.so.cache", "/etc/mke2fs.conf", "/etc/protocols", "/etc/services", "/etc/ssl/openssl.cnf"}

// folders are on a fresh disk, beside those that hold its files.
var folders = []string{
	"dev", "proc", "sys", "run", "tmp", "usr", "opt", "mnt", "root", "var/tmp", "var/empty", "var/lib/dpkg/info", "var/lib/apt/lists", systemd.Journal,
	"etc/ssl", "etc/sysctl.d", "etc/modules-load.d", "etc/modprobe.d", "etc/default", "etc/apt/apt.conf.d", "etc/cloud/cloud.cfg.d",
	"etc/systemd/system/multi-user.target.wants", local + "/bin", local + "/sbin", local + "/lib", local + "/libexec", local + "/share",
}

// install writes a fresh system disk, as an image and cloud-init would leave it.
func (m *Machine) install() error {
	sshd, noSSHD := exec.LookPath("sshd")
	sudo, noSudo := exec.LookPath("sudo")
	err := cmp.Or(noSSHD, noSudo)
	for _, dir := range folders {
		err = cmp.Or(err, os.MkdirAll(m.Path(dir), 0o755))
	}
	c := m.config
	permit := "auth required pam_permit.so\naccount required pam_permit.so\nsession required pam_permit.so\n"
	files := map[string]string{
		"etc/hostname":    c.Name + "\n",
		"etc/hosts":       "127.0.0.1 localhost\n127.0.1.1 " + c.Name + "\n",
		"etc/resolv.conf": "",
		"etc/fstab":       "",
		"etc/machine-id":  fmt.Sprintf("%x\n", randomBytes(16)),
		"etc/os-release":  "PRETTY_NAME=\"coldstart lab\"\nID=debian\nVERSION_ID=\"13\"\n",
		"etc/passwd": fmt.Sprintf("root:x:0:0::/root:/bin/bash\nsshd:x:100:65534::/run/sshd:/bin/false\n%s:x:%d:%[2]d::/home/%[1]s:/bin/bash\n",
			c.User, userID),
		"etc/group":                                fmt.Sprintf("root:x:0:\nnogroup:x:65534:\n%s:x:%d:\n", c.User, userID),
		"etc/shadow":                               fmt.Sprintf("root:*:1::::::\n%s:*:1::::::\n", c.User),
		"etc/nsswitch.conf":                        "passwd: files\ngroup: files\nshadow: files\nhosts: files\n",
		"etc/pam.d/other":                          permit,
		"etc/sudoers":                              fmt.Sprintf("Defaults env_reset,!fqdn,!syslog,secure_path=%q\nroot ALL=(ALL) ALL\n%s ALL=(ALL) NOPASSWD:ALL\n", systemd.Path, c.User),
		"etc/ssh/sshd_config":                      fmt.Sprintf("ListenAddress %s\nHostKey %s\nPermitRootLogin no\nPasswordAuthentication no\nAcceptEnv LANG LC_*\nSetEnv PATH=%s\nSubsystem sftp internal-sftp\n", c.Listen, hostKeyPath, systemd.Path),
		systemd.VendorUnits + "/ssh.service":       fmt.Sprintf("[Service]\nExecStart=%s -D -e\nKillMode=process\nRestart=on-failure\n[Install]\nWantedBy=multi-user.target\n", sshd),
		"home/" + c.User + "/.ssh/authorized_keys": strings.Join(c.Keys, "\n") + "\n",
	}
	for name, text := range files {
		err = cmp.Or(err, writeFile(m.Path(name), []byte(text), 0o644))
	}
	present := slices.DeleteFunc(slices.Clone(borrowed), func(path string) bool { return !sandbox.Exists(path) })
	return cmp.Or(err,
		proc.Run("cp", append([]string{"-R", "--parents", "--target-directory", m.disk}, present...)...),
		os.Chmod(m.Path("etc/sudoers"), 0o440),
		os.Chmod(m.Path("var/tmp"), 0o777|fs.ModeSticky),
		proc.Run("chown", "-R", fmt.Sprintf("%d:%[1]d", userID), m.Path("home", c.User)),
		os.Symlink(systemd.VendorUnits+"/ssh.service", m.Path("etc/systemd/system/multi-user.target.wants/ssh.service")),
		m.installShims(),
		m.installSudo(sudo),
		m.NewHostKey(),
	)
}

func (m *Machine) installShims() error {
	entries, err := shims.ReadDir("shims")
	for _, entry := range entries {
		script, _ := shims.ReadFile("shims/" + entry.Name())
		err = errors.Join(err, writeFile(m.Path(local, "sbin", strings.TrimSuffix(entry.Name(), ".sh")), script, 0o755))
	}
	return errors.Join(err, os.Symlink(sandbox.Self, m.Path(local, "sbin", "systemctl")))
}

// installSudo copies the real sudo, which must belong to the sandbox's root.
// The host's own does not when the lab runs without root.
func (m *Machine) installSudo(sudo string) error {
	own := m.Path(local, "sbin", "sudo")
	err := cmp.Or(proc.Run("cp", sudo, own), os.Chmod(own, 0o755|fs.ModeSetuid))
	for _, plugin := range []string{"/usr/libexec/sudo/sudoers.so", "/usr/lib/sudo/sudoers.so"} {
		if sandbox.Exists(plugin) {
			return cmp.Or(err, proc.Run("cp", plugin, m.Path(local, "lib")),
				writeFile(m.Path("etc/sudo.conf"), []byte("Plugin sudoers_policy /usr/local/lib/sudoers.so\n"), 0o644))
		}
	}
	return err
}

const hostKeyPath = "/etc/ssh/ssh_host_ed25519_key"

// NewHostKey gives the machine a new SSH identity, from its next start on.
func (m *Machine) NewHostKey() error {
	private, public, err := NewKey()
	return cmp.Or(err,
		writeFile(m.Path(hostKeyPath), []byte(private), 0o600),
		writeFile(m.Path(hostKeyPath+".pub"), []byte(public+" root@"+m.config.Name+"\n"), 0o644))
}

// HostKey returns the machine's public key, as ssh-keyscan prints it.
func (m *Machine) HostKey() (string, error) {
	line, err := os.ReadFile(m.Path(hostKeyPath + ".pub"))
	key, _, _ := strings.Cut(string(line), " root@")
	return key, err
}

// NewKey returns a fresh ed25519 key pair in OpenSSH's formats.
func NewKey() (private, public string, err error) {
	key := ed25519.NewKeyFromSeed(randomBytes(ed25519.SeedSize))
	block, err := ssh.MarshalPrivateKey(key, "")
	half, unusable := ssh.NewPublicKey(key.Public())
	if err := cmp.Or(err, unusable); err != nil {
		return "", "", err
	}
	return string(pem.EncodeToMemory(block)), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(half))), nil
}

func writeFile(path string, data []byte, mode fs.FileMode) error {
	return cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, mode))
}

var keepsHostKeys = regexp.MustCompile(`(?m)^ssh_deletekeys: *false`)

// RepeatFirstBoot does what cloud-init does when it sees a new instance id. It
// authorises keys beside those that the user has, and renews the host key unless it is told not to.
func (m *Machine) RepeatFirstBoot(keys []string) error {
	path := m.Path("home", m.config.User, ".ssh/authorized_keys")
	authorized, err := os.ReadFile(path)
	for _, key := range keys {
		if !bytes.Contains(authorized, []byte(key)) {
			authorized = fmt.Appendln(authorized, key)
		}
	}
	if err := cmp.Or(err, os.WriteFile(path, authorized, 0o644)); err != nil {
		return err
	}
	settings, _ := filepath.Glob(m.Path("etc/cloud/cloud.cfg.d/*.cfg"))
	for _, file := range settings {
		if text, _ := os.ReadFile(file); keepsHostKeys.Match(text) {
			return nil
		}
	}
	return m.NewHostKey()
}
