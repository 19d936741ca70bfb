// Package echo is the listener in the lab's pods and on its router. It tells each
// caller from which address it was seen.
package echo

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"net/netip"
	"time"

	"coldstart/lab/internal/network"
)

// Listen answers at an address, for "tcp" or "udp". It tells seen, which may be nil, of each caller.
func Listen(place *network.Namespace, protocol string, at netip.AddrPort, seen func(netip.Addr)) (io.Closer, error) {
	answer := func(from net.Addr) []byte {
		caller := netip.MustParseAddrPort(from.String()).Addr()
		if seen != nil {
			seen(caller)
		}
		return []byte(caller.String() + "\n")
	}
	if protocol == "udp" {
		socket, err := network.In(place, func() (net.PacketConn, error) { return net.ListenPacket("udp4", at.String()) })
		if err == nil {
			go serveUDP(socket, answer)
		}
		return socket, err
	}
	socket, err := place.Listen(at.String())
	if err == nil {
		go serveTCP(socket, answer)
	}
	return socket, err
}

func serveUDP(socket net.PacketConn, answer func(net.Addr) []byte) {
	for {
		_, caller, err := socket.ReadFrom(make([]byte, 1))
		if err != nil {
			return
		}
		_, _ = socket.WriteTo(answer(caller), caller)
	}
}

func serveTCP(socket net.Listener, answer func(net.Addr) []byte) {
	for conn, err := socket.Accept(); err == nil; conn, err = socket.Accept() {
		_, _ = conn.Write(answer(conn.RemoteAddr()))
		_ = conn.Close()
	}
}

// Call asks a listener from a namespace. Packets that are dropped show as a timeout.
func Call(ctx context.Context, from *network.Namespace, protocol string, to netip.AddrPort, patience time.Duration) (seenAs string, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := from.DialContext(ctx, protocol, to.String())
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if protocol == "udp" {
		_, err = conn.Write([]byte{0})
	}
	err = cmp.Or(err, conn.SetDeadline(time.Now().Add(patience)))
	seenAs, silent := bufio.NewReader(conn).ReadString('\n')
	return seenAs, cmp.Or(err, silent)
}
