//go:build linux

package kubevip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/internal/kube"
	"coldstart/lab/internal/pki"
	"coldstart/lab/internal/proc"
)

type manager struct {
	config
	client *kube.Client
	card   *net.Interface
	// seen is the Lease's last version, and seenAt when it last changed by our own clock.
	seen   string
	seenAt time.Time
}

// Main is the kube-vip command. Like the real one, it exits on losing the Lease.
func Main(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	m, err := newManager(args)
	if err != nil {
		return err
	}
	// An address left by a killed predecessor must not stay without the Lease.
	m.drop()
	defer m.drop()
	log.Printf("attempting to acquire leader lease %s through %s", m.leaseName, m.api)
	for last := ""; ; {
		held, err := m.acquire(ctx)
		if held {
			break
		}
		if err != nil && err.Error() != last {
			last = err.Error()
			log.Printf("error retrieving resource lock %s: %v", m.leaseName, err)
		}
		// client-go's jitter.
		if !proc.Sleep(ctx, m.retry+rand.N(m.retry*12/10)) { //nolint:gosec // no secret
			return nil
		}
	}
	log.Printf("successfully acquired lease; announcing %s on %s", m.vip.Addr(), m.card.Name)
	if err := proc.Run("ip", "address", "replace", m.vip.String(), "dev", m.card.Name); err != nil {
		return err
	}
	return m.lead(ctx)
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
	m := &manager{config: c}
	if m.card, err = net.InterfaceByName(c.link); err != nil {
		return nil, fmt.Errorf("%s is not valid interface, reason: get %[1]s failed, error: Link not found", c.link)
	}
	host, hostErr := os.Hostname()
	token, tokenErr := os.ReadFile(TokenFile)
	ca, caErr := os.ReadFile(CAFile)
	trust, err := pki.ClientConfig(ca, pki.Pair{})
	m.node, m.client = cmp.Or(m.node, host), kube.New(c.api, trust, string(token))
	m.client.Timeout = c.renew / 2
	return m, cmp.Or(hostErr, tokenErr, caErr, err)
}

func (m *manager) lead(ctx context.Context) error {
	for renewed := time.Now(); ; {
		if err := m.announce(); err != nil {
			return err
		}
		if !proc.Sleep(ctx, m.retry) {
			return nil
		}
		attempt, cancel := context.WithDeadline(ctx, renewed.Add(m.retry+m.renew))
		held, err := m.acquire(attempt)
		cancel()
		switch {
		case held:
			renewed = time.Now()
		case err == nil:
			return errors.New("lost leadership to another server, restarting kube-vip")
		case time.Since(renewed) > m.renew && ctx.Err() == nil:
			return fmt.Errorf("failed to renew lease, restarting kube-vip: %w", err)
		}
	}
}

// acquire takes or renews the Lease, unless another holder has renewed it within its duration.
func (m *manager) acquire(ctx context.Context) (bool, error) {
	lease, now := coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: m.leaseName}}, metav1.NowMicro()
	method, path := http.MethodPut, m.leases+"/"+m.leaseName
	if err := m.client.Get(ctx, path, &lease); kube.Is(err, http.StatusNotFound) {
		method, path = http.MethodPost, m.leases
	} else if err != nil {
		return false, err
	}
	if lease.ResourceVersion != m.seen {
		m.seen, m.seenAt = lease.ResourceVersion, time.Now()
	}
	if holder := lease.Spec.HolderIdentity; holder == nil || *holder != m.node {
		if holder != nil && *holder != "" && time.Since(m.seenAt) < time.Duration(*lease.Spec.LeaseDurationSeconds)*time.Second {
			return false, nil
		}
		lease.Spec.AcquireTime = &now
	}
	lease.Spec.HolderIdentity, lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = &m.node, &now, new(int32(m.duration.Seconds()))
	err := m.client.Do(ctx, method, path, lease, nil)
	return err == nil, err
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
