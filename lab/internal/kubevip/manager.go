package kubevip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"coldstart/lab/internal/proc"
)

// arpPeriod is how often a leader announces the address.
const arpPeriod = 3 * time.Second

type manager struct {
	config
	card *net.Interface
	// holding is locked while the address is announced, so that it is not dropped before it has been added.
	holding sync.Mutex
}

// Main is the kube-vip command. Like the real one, it logs an error and exits with 0.
func Main(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	if err := run(ctx, args); err != nil && ctx.Err() == nil {
		log.Printf("ERROR %v", err)
	}
	return nil
}

// run ends with the leadership. The address goes only after the Lease has been released.
func run(ctx context.Context, args []string) error {
	c, err := parseConfig(args, os.Getenv)
	if err != nil {
		return err
	}
	m := &manager{config: c}
	link := cmp.Or(c.link, defaultLink())
	if m.card, err = net.InterfaceByName(link); err != nil {
		return fmt.Errorf("%s is not valid interface, reason: get %[1]s failed, error: Link not found", link)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	api := &rest.Config{Host: c.api, Timeout: 10 * time.Second, BearerTokenFile: TokenFile, TLSClientConfig: rest.TLSClientConfig{CAFile: CAFile}}
	elector, err := c.elector(api, func(leading context.Context) { fail(m.hold(leading)) })
	if err != nil {
		return err
	}
	// An address left by a killed predecessor must not stay without the Lease.
	m.drop()
	elector.Run(ctx)
	m.drop()
	return cmp.Or(context.Cause(ctx), errLost)
}

var errLost = errors.New("lost leadership, restarting kube-vip")

// defaultLink is the interface of the default route, if there is one.
func defaultLink() string {
	route, _ := proc.Output(exec.Command("ip", "-4", "route", "show", "default"))
	_, after, _ := strings.Cut(route, " dev ")
	link, _, _ := strings.Cut(after, " ")
	return link
}

// hold adds the address, and announces it until the leadership ends.
func (m *manager) hold(leading context.Context) error {
	m.holding.Lock()
	defer m.holding.Unlock()
	log.Printf("Announcing %s on %s", m.vip.Addr(), m.card.Name)
	if _, err := proc.Output(exec.CommandContext(leading, "ip", "address", "replace", m.vip.String(), "dev", m.card.Name)); err != nil {
		return err
	}
	wait.Until(func() {
		if err := m.announce(); err != nil {
			log.Printf("WARN cannot announce the address: %v", err)
		}
	}, arpPeriod, leading.Done())
	return errLost
}

func (m *manager) drop() {
	m.holding.Lock()
	defer m.holding.Unlock()
	_ = proc.Run("ip", "address", "delete", m.vip.String(), "dev", m.card.Name)
}

// announce broadcasts a gratuitous ARP reply, so that neighbours forget the last holder.
func (m *manager) announce() error {
	if len(m.card.HardwareAddr) != 6 {
		return fmt.Errorf("%s is not an Ethernet interface", m.card.Name)
	}
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	own := slices.Concat(m.card.HardwareAddr, m.vip.Addr().AsSlice())
	frame := slices.Concat(slices.Repeat([]byte{0xff}, 6), m.card.HardwareAddr,
		[]byte{0x08, 0x06, 0, 1, 0x08, 0, 6, 4, 0, 2}, // ARP, for Ethernet and IPv4: a reply
		own, own)
	return unix.Sendto(socket, frame, 0, &unix.SockaddrLinklayer{Ifindex: m.card.Index})
}
