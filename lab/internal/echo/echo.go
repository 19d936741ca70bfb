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
func Listen(place *network.Namespace, protocol string, at netip.AddrPort, seen func(netip.Addr)) (listener io.Closer, err error) {
	answer := func(caller netip.AddrPort) []byte {
		if seen != nil {
			seen(caller.Addr().Unmap())
		}
		return []byte(caller.Addr().Unmap().String() + "\n")
	}
	err = place.Do(func() error {
		if protocol == "udp" {
			socket, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(at))
			if err == nil {
				listener = socket
				go serveUDP(socket, answer)
			}
			return err
		}
		socket, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(at))
		if err == nil {
			listener = socket
			go serveTCP(socket, answer)
		}
		return err
	})
	return listener, err
}

func serveUDP(socket *net.UDPConn, answer func(netip.AddrPort) []byte) {
	for {
		_, caller, err := socket.ReadFromUDPAddrPort(make([]byte, 1))
		if err != nil {
			return
		}
		_, _ = socket.WriteToUDPAddrPort(answer(caller), caller)
	}
}

func serveTCP(socket *net.TCPListener, answer func(netip.AddrPort) []byte) {
	for {
		conn, err := socket.AcceptTCP()
		if err != nil {
			return
		}
		_, _ = conn.Write(answer(conn.RemoteAddr().(*net.TCPAddr).AddrPort()))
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
