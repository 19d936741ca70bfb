package drills

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coldstart/lab/internal/cilium"
	"coldstart/lab/internal/echo"
	"coldstart/lab/internal/network"
	"coldstart/lab/internal/proc"
)

// silence is how long a call waits before it takes its packets for dropped.
const silence = 2 * time.Second

// readyPod waits for a ready pod with the labels, on a node that is running.
func (s *script) readyPod(namespace, selector string) (pod corev1.Pod, place *network.Namespace) {
	s.ts.Check(proc.Wait(s.ctx, "a ready pod of "+selector+" in "+namespace, 3*time.Minute, func() error {
		var list corev1.PodList
		err := s.Get(s.ctx, "/api/v1/namespaces/"+namespace+"/pods?labelSelector="+url.QueryEscape(selector), &list)
		for _, pod = range list.Items {
			if statuses := pod.Status.ContainerStatuses; len(statuses) > 0 && statuses[0].Ready && pod.DeletionTimestamp == nil {
				if place, err = cilium.PodNetwork(namespace, pod.Name, pod.UID); err == nil {
					return nil
				}
			}
		}
		return errors.Join(err, errors.New("there is none"))
	}))
	context.AfterFunc(s.ctx, func() { _ = place.Close() })
	return pod, place
}

// place is a network namespace: router, pod:NAMESPACE:SELECTOR, node:NAME, or lan:ADDRESS, which is a new machine on the nodes' subnet.
// card:NODE is a device whose default route is that node's further card.
func (s *script) place(name string) (place *network.Namespace) {
	var err error
	switch kind, rest, _ := strings.Cut(name, ":"); {
	case s.places[name] != nil:
		return s.places[name]
	case kind == "router":
		return s.LAN.Router
	case kind == "pod":
		namespace, selector, _ := strings.Cut(rest, ":")
		_, place = s.readyPod(namespace, selector)
	case kind == "node":
		m, missing := s.Machine(rest)
		s.ts.Check(missing)
		place, err = network.Of(m.PID())
	case kind == "lan":
		port, err := s.LAN.Plug(netip.PrefixFrom(netip.MustParseAddr(rest), s.Settings.Network.CIDR.Bits()), s.Settings.Network.Gateway)
		s.ts.Check(err)
		context.AfterFunc(s.ctx, func() { _ = port.Unplug() })
		place, s.places[name] = port.Namespace, port.Namespace
	case kind == "card":
		// The card is new at each boot.
		m, _ := s.Machine(rest)
		if name = fmt.Sprint(name, m.PID()); s.places[name] == nil {
			s.places[name], err = network.NewNamespace()
			s.ts.Check(err)
			place = s.places[name]
			err = cmp.Or(s.place("node:"+rest).IP("link set eth1-peer netns "+place.Path()),
				place.IP("address add 192.168.40.2/24 dev eth1-peer", "link set eth1-peer up", "route add default via 192.168.40.13"))
		}
		place = s.places[name]
	default:
		err = fmt.Errorf("%q is no place", name)
	}
	s.ts.Check(err)
	return place
}

// target is where a call goes.
type target struct {
	name, protocol string
	address        netip.AddrPort
}

func parseTarget(text string) target {
	protocol, address, _ := strings.Cut(text, "/")
	return target{"it", protocol, netip.MustParseAddrPort(address)}
}

// call is a connection that must get through, or else be dropped.
type call struct {
	name    string
	from    *network.Namespace
	to      target
	through bool
}

// connects tells a call that got through from one that was dropped. A refusal is neither, and so an error.
func (c call) connects(ctx context.Context) (_ bool, err error) {
	if c.to.protocol == "udp" {
		_, err = echo.Call(ctx, c.from, "udp", c.to.address, silence)
	} else {
		// Not every server is a listener of ours: the API speaks only when spoken to.
		brief, cancel := context.WithTimeout(ctx, silence)
		defer cancel()
		var conn net.Conn
		if conn, err = c.from.DialContext(brief, "tcp", c.to.address.String()); err == nil {
			err = conn.Close()
		}
	}
	if timeout, is := errors.AsType[net.Error](err); is && timeout.Timeout() {
		return false, ctx.Err()
	}
	return err == nil, err
}

// try makes the calls at once. A policy takes a moment to reach the datapath, but a call that must be dropped gets no second try.
func (s *script) try(calls []call) error {
	var wg sync.WaitGroup
	wrong, open := make([]error, len(calls)), 0
	for i, c := range calls {
		var patience time.Duration
		if c.through {
			patience, open = 30*time.Second, open+1
		}
		wg.Go(func() {
			wrong[i] = proc.Wait(s.ctx, fmt.Sprintf("%s to %s (%s %s)", c.name, c.to.name, c.to.protocol, c.to.address), patience, func() error {
				if got, err := c.connects(s.ctx); err != nil || got != c.through {
					return cmp.Or(err, fmt.Errorf("got through: %t, and should be %t", got, c.through))
				}
				return nil
			})
		})
	}
	wg.Wait()
	s.Progress.Notef("%d calls: %d should get through, and %d be dropped", len(calls), open, len(calls)-open)
	return errors.Join(wrong...)
}

func (s *script) callAll(args []string, through bool) error {
	var calls []call
	from := s.place(args[0])
	for _, to := range args[1:] {
		calls = append(calls, call{args[0], from, parseTarget(to), through})
	}
	return s.try(calls)
}

// seenAs forgets its neighbours first. The bridge floods frames for a port that is gone, and any node would serve them.
func seenAs(s *script, args []string) (string, error) {
	from, to := s.place(args[0]), parseTarget(args[1])
	err := from.IP("neighbour flush all")
	answer, silent := echo.Call(s.ctx, from, to.protocol, to.address, time.Second)
	return answer, cmp.Or(err, silent)
}

func listen(s *script, args []string) (string, error) {
	return "", s.listen(s.place(args[0]), parseTarget(args[1]), nil)
}

// listen answers until the drill ends, unless something does already.
func (s *script) listen(place *network.Namespace, at target, seen func(netip.Addr)) error {
	listener, err := echo.Listen(place, at.protocol, at.address, seen)
	if err == nil {
		context.AfterFunc(s.ctx, func() { _ = listener.Close() })
	} else if !errors.Is(err, syscall.EADDRINUSE) {
		return err
	}
	return nil
}

// outside counts the packets that reach it, by their source.
type outside struct {
	mu   sync.Mutex
	seen map[netip.Addr]int
}

func (o *outside) see(source netip.Addr) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.seen[source]++
}

// watchOutside has three forms. "watch TO..." listens on the router. "send NAMESPACE PODS TO" starts a new flow 40 times a second
// from each pod, from the moment that it has a network. "sources" prints where packets have come from since it was last asked.
func watchOutside(s *script, args []string) (said string, err error) {
	switch args[0] {
	case "watch":
		s.outside.seen = map[netip.Addr]int{}
		for _, at := range args[1:] {
			err = cmp.Or(err, s.listen(s.LAN.Router, parseTarget(at), s.outside.see))
		}
	case "send":
		for pod := range strings.SplitSeq(args[2], ",") {
			go func() {
				for proc.Sleep(s.ctx, 20*time.Millisecond) {
					if place, err := cilium.PodNetwork(args[1], pod, "*"); err == nil {
						_, _ = echo.Call(s.ctx, place, "udp", parseTarget(args[3]).address, 5*time.Millisecond)
						_ = place.Close()
					}
				}
			}()
		}
	default:
		s.outside.mu.Lock()
		defer s.outside.mu.Unlock()
		for source := range s.outside.seen {
			said += source.String() + " "
		}
		s.Progress.Notef("packets came from %v", s.outside.seen)
		clear(s.outside.seen)
	}
	return said, err
}
