package debian

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/sandbox"
)

const (
	macAddress = "bc:24:11:00:00:01"
	// sshAddress is on the sandbox's loopback interface, and QEMU forwards it to the machine.
	sshAddress = "127.0.0.1:2222"
)

// Config describes a Machine.
type Config struct {
	// Image is a folder from BuildImage, and Logs one for the console's output.
	Image, Logs string
	Name, User  string
	Address     netip.Prefix
	// Gateway is the resolver too.
	Gateway netip.Addr
	// SearchDomain is the Proxmox host's, which the machine inherits at each start.
	SearchDomain string
	// Disks are in slot order, and the first holds the image.
	Disks []machine.Disk
}

// Machine is an emulated computer. A sandbox has room for one.
type Machine struct {
	Config
	// HostKey, once it is set, is verified on every connection.
	HostKey ssh.PublicKey

	dir, publicKey string
	signer         ssh.Signer
	// off is closed when QEMU has ended.
	off      chan struct{}
	commands *json.Encoder
	replies  *json.Decoder
}

// New makes the machine's disks, and serves its packages until ctx ends. The machine is off.
func New(ctx context.Context, config Config) (*Machine, error) {
	if err := sandbox.Inside(); err != nil {
		return nil, err
	}
	private, public, err := machine.NewKey()
	signer, unusable := ssh.ParsePrivateKey([]byte(private))
	m := &Machine{Config: config, dir: filepath.Join(sandbox.Root, "debian"), publicKey: public, signer: signer}
	err = cmp.Or(err, unusable, os.Mkdir(m.dir, 0o755), proc.Run("cp", "--sparse=always", filepath.Join(m.Image, "disk.img"), m.diskFile(0)))
	for _, disk := range m.Disks {
		err = errors.Join(err, proc.Run("truncate", fmt.Sprintf("--size=%dG", disk.GiB), m.diskFile(disk.Slot)))
	}
	return m, cmp.Or(err, serve(ctx, m.Image, m.Gateway))
}

func (m *Machine) diskFile(slot int) string { return filepath.Join(m.dir, fmt.Sprint("scsi", slot)) }

func (m *Machine) arguments() []string {
	args := []string{
		"-nodefaults", "-display", "none", "-accel", "tcg", "-smp", "1", "-m", "1024", "-qmp", "stdio", "-no-reboot",
		"-kernel", filepath.Join(m.Image, "vmlinuz"), "-initrd", filepath.Join(m.Image, "initrd.img"),
		// On a busy host, the kernel would take its late timers for broken hardware.
		"-append", "root=LABEL=root ro console=ttyS0 panic=-1 mitigations=off no_timer_check nowatchdog cryptomgr.notests loglevel=4",
		"-chardev", "file,id=console,append=on,path=" + filepath.Join(m.Logs, "debian-console.log"), "-serial", "chardev:console",
		"-drive", "if=ide,index=2,media=cdrom,format=raw,file=" + filepath.Join(m.dir, "seed.iso"),
		"-netdev", fmt.Sprintf("user,id=net0,ipv6=off,net=%s,host=%s,hostfwd=tcp:%s-%s:22", m.Address.Masked(), m.Gateway, sshAddress, m.Address.Addr()),
		"-device", "virtio-net-pci,netdev=net0,romfile=,mac=" + macAddress, "-device", "virtio-rng-pci",
	}
	for _, disk := range m.Disks {
		// Each disk has a controller of its own, as with Proxmox's virtio-scsi-single.
		device := fmt.Sprintf("scsi-hd,bus=virtioscsi%d.0,scsi-id=0,lun=%[1]d,drive=drive-scsi%[1]d", disk.Slot)
		if disk.Serial != "" {
			device += ",serial=" + disk.Serial
		}
		args = append(args, "-device", fmt.Sprint("virtio-scsi-pci,id=virtioscsi", disk.Slot),
			"-drive", fmt.Sprintf("if=none,id=drive-scsi%d,format=raw,discard=on,file=%s", disk.Slot, m.diskFile(disk.Slot)), "-device", device)
	}
	return args
}

// Start boots the machine with a fresh seed, and waits until SSH lets its user in. Ending ctx cuts the power.
func (m *Machine) Start(ctx context.Context) error {
	if err := m.writeSeed(); err != nil {
		return err
	}
	qemu := exec.CommandContext(ctx, "qemu-system-x86_64", m.arguments()...)
	var complaints strings.Builder
	// In a session of its own, it does not share its CPU time with the rest of a busy terminal.
	qemu.Stderr, qemu.SysProcAttr = &complaints, &syscall.SysProcAttr{Setsid: true}
	in, inErr := qemu.StdinPipe()
	out, outErr := qemu.StdoutPipe()
	if err := cmp.Or(inErr, outErr, qemu.Start()); err != nil {
		return err
	}
	running, stopped := context.WithCancelCause(ctx)
	off := make(chan struct{})
	m.off, m.commands, m.replies = off, json.NewEncoder(in), json.NewDecoder(out)
	go func() {
		_ = qemu.Wait()
		stopped(fmt.Errorf("QEMU ended with %s: %s", qemu.ProcessState, &complaints))
		close(off)
	}()
	if err := m.monitor("qmp_capabilities", struct{}{}); err != nil {
		<-off
		return errors.Join(err, context.Cause(running))
	}
	// sshd first listens once cloud-init has made the user and the host keys.
	for proc.Sleep(running, 2*time.Second) {
		if _, _, err := m.Run(running, "true", ""); err == nil || strings.Contains(err.Error(), "host key mismatch") {
			return err
		}
	}
	return fmt.Errorf("SSH never answered; see debian-console.log in %s: %w", m.Logs, context.Cause(running))
}

// AwaitOff waits until the machine has shut down. A reboot leaves it off too, for Start to give it a fresh seed.
func (m *Machine) AwaitOff(ctx context.Context) error {
	select {
	case <-m.off:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the machine did not shut down: %w", context.Cause(ctx))
	}
}

// Grow enlarges a disk of the running machine, as Proxmox does.
func (m *Machine) Grow(slot, gib int) error {
	return m.monitor("block_resize", map[string]any{"device": fmt.Sprint("drive-scsi", slot), "size": int64(gib) << 30})
}

// monitor runs a QMP command. It skips the greeting and the events that come before the reply.
func (m *Machine) monitor(command string, arguments any) error {
	err := m.commands.Encode(map[string]any{"execute": command, "arguments": arguments})
	for err == nil {
		var reply struct{ Return, Error json.RawMessage }
		if err = m.replies.Decode(&reply); reply.Return != nil {
			return nil
		} else if reply.Error != nil {
			err = errors.New(string(reply.Error))
		}
	}
	return fmt.Errorf("QEMU's %s: %w", command, err)
}

// Run runs a command over SSH, and returns what it printed on standard output and standard error.
func (m *Machine) Run(ctx context.Context, command, stdin string) (stdout, stderr string, err error) {
	verify := ssh.InsecureIgnoreHostKey()
	if m.HostKey != nil {
		verify = ssh.FixedHostKey(m.HostKey)
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp4", sshAddress)
	if err != nil {
		return "", "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	// QEMU accepts the connection even while the machine has no network.
	_ = conn.SetDeadline(time.Now().Add(2 * time.Minute))
	link, channels, requests, err := ssh.NewClientConn(conn, sshAddress, &ssh.ClientConfig{
		User: m.User, Auth: []ssh.AuthMethod{ssh.PublicKeys(m.signer)}, HostKeyCallback: verify,
	})
	if err != nil {
		return "", "", err
	}
	_ = conn.SetDeadline(time.Time{})
	session, err := ssh.NewClient(link, channels, requests).NewSession()
	if err != nil {
		return "", "", err
	}
	var out, messages strings.Builder
	session.Stdin, session.Stdout, session.Stderr = strings.NewReader(stdin), &out, &messages
	if err = session.Run(command); err != nil {
		err = fmt.Errorf("%w: %s", cmp.Or(context.Cause(ctx), err), &messages)
	}
	return strings.TrimSpace(out.String()), messages.String(), err
}
