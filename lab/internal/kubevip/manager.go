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
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"coldstart/lab/internal/kube"
	"coldstart/lab/internal/pki"
	"coldstart/lab/internal/proc"
)

// arpPeriod is how often a leader announces the address.
const arpPeriod = 3 * time.Second

type manager struct {
	elector
	card *net.Interface
}

// Main is the kube-vip command. Like the real one, it logs an error and exits with 0.
func Main(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	m, err := newManager(args)
	if err == nil {
		err = m.run(ctx)
	}
	if err != nil {
		log.Printf("ERROR %v", err)
	}
	return nil
}

// run ends with the leadership. The address goes only after the Lease has been released.
func (m *manager) run(ctx context.Context) error {
	// An address left by a killed predecessor must not stay without the Lease.
	m.drop()
	defer m.drop()
	log.Printf("Attempting to acquire leader lease %s through %s", m.leaseName, m.api)
	if !m.acquire(ctx) {
		return nil
	}
	log.Printf("Successfully acquired lease; announcing %s on %s", m.vip.Addr(), m.card.Name)
	if err := proc.Run("ip", "address", "replace", m.vip.String(), "dev", m.card.Name); err != nil {
		m.release()
		return err
	}
	go func() {
		for announcing := true; announcing; announcing = proc.Sleep(ctx, arpPeriod) {
			if err := m.announce(); err != nil {
				log.Printf("WARN cannot announce the address: %v", err)
			}
		}
	}()
	m.hold(ctx)
	return errors.New("lost leadership, restarting kube-vip")
}

func newManager(args []string) (*manager, error) {
	c, err := parseConfig(args, os.Getenv)
	if err != nil {
		return nil, err
	}
	if c.link == "" {
		route, err := proc.Output(exec.Command("ip", "-4", "route", "show", "default"))
		words := strings.Fields(route)
		if i := slices.Index(words, "dev"); err == nil && i >= 0 {
			c.link = words[i+1]
		}
	}
	m := &manager{elector: elector{config: c}}
	if m.card, err = net.InterfaceByName(c.link); err != nil {
		return nil, fmt.Errorf("%s is not valid interface, reason: get %[1]s failed, error: Link not found", c.link)
	}
	host, hostErr := os.Hostname()
	token, tokenErr := os.ReadFile(TokenFile)
	ca, caErr := os.ReadFile(CAFile)
	trust, err := pki.ClientConfig(ca, pki.Pair{})
	m.node, m.client = cmp.Or(m.node, host), kube.New(c.api, trust, string(token))
	return m, cmp.Or(hostErr, tokenErr, caErr, err)
}

func (m *manager) drop() {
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
