package network

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"coldstart/lab/internal/proc"
)

// Namespace is a network namespace. A nil one is the caller's own.
type Namespace struct {
	file *os.File
}

// Open returns the namespace at a path under /proc.
func Open(path string) (*Namespace, error) {
	file, err := os.Open(path)
	return &Namespace{file}, err
}

// Of returns a process's namespace.
func Of(pid int) (*Namespace, error) { return Open(fmt.Sprintf("/proc/%d/ns/net", pid)) }

// Close lets go of the namespace, which lasts while anything else is in it.
func (n *Namespace) Close() error { return n.file.Close() }

// NewNamespace makes a namespace that has only its loopback.
func NewNamespace() (*Namespace, error) {
	n := &Namespace{}
	err := onOwnThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("making a network namespace: %w", err)
		}
		n.file, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	if err != nil {
		return nil, err
	}
	return n, n.IP("link set lo up")
}

// onOwnThread runs do on a thread that ends with it, so that no other goroutine
// is ever scheduled in the namespace it entered.
func onOwnThread(do func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() == unix.Getpid() {
			// The main thread never ends. Holding it sends the work elsewhere.
			defer runtime.UnlockOSThread()
			done <- onOwnThread(do)
			return
		}
		done <- do()
	}()
	return <-done
}

// Do runs do in the namespace. Sockets and processes it makes stay there.
func (n *Namespace) Do(do func() error) error {
	if n == nil {
		return do()
	}
	return onOwnThread(func() error {
		if err := unix.Setns(int(n.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("entering a network namespace: %w", err)
		}
		return do()
	})
}

// In makes something in a namespace, such as a socket.
func In[T any](n *Namespace, open func() (T, error)) (made T, err error) {
	err = n.Do(func() error {
		made, err = open()
		return err
	})
	return made, err
}

// Listen opens a TCP port in the namespace.
func (n *Namespace) Listen(address string) (net.Listener, error) {
	return In(n, func() (net.Listener, error) { return net.Listen("tcp4", address) })
}

// DialContext connects from the namespace.
func (n *Namespace) DialContext(ctx context.Context, protocol, address string) (net.Conn, error) {
	return In(n, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, protocol, address) })
}

// IP runs ip(8) commands in the namespace.
func (n *Namespace) IP(commands ...string) error {
	return n.feed(strings.Join(commands, "\n"), "ip", "-batch", "-")
}

// NFT loads nft(8) rules in the namespace.
func (n *Namespace) NFT(rules string) error { return n.feed(rules, "nft", "-f", "-") }

func (n *Namespace) feed(input, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Stdin = strings.NewReader(input + "\n")
	if _, err := In(n, func() (string, error) { return proc.Output(cmd) }); err != nil {
		return fmt.Errorf("%w\nwith input:\n%s", err, input)
	}
	return nil
}

// Path names the namespace for other processes.
func (n *Namespace) Path() string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.file.Fd())
}
