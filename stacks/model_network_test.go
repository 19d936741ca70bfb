package stacks_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/test/bufconn"

	"coldstart/components/shell"
	"coldstart/internal/observe/observetest"
	"coldstart/internal/plan"
	"coldstart/internal/pve"
)

const (
	// proxmoxAddress is one that no proxy is asked for. Nothing connects to it: the world's connections are in memory.
	proxmoxAddress = "localhost:8006"
	obstacle       = "already has k3s. Uninstall it"
)

var hosts = []string{"pve", "pve2", "pve3"}

// keys are made once. A machine's host key goes by its generation.
var keys struct {
	sync.Once
	owner   observetest.Key
	hosts   [3]observetest.Key
	proxmox *tls.Config
}

func makeKeys(t testing.TB) {
	keys.Do(func() {
		keys.owner = observetest.NewKey(t)
		for i := range keys.hosts {
			keys.hosts[i] = observetest.NewKey(t)
		}
		pair, err := tls.X509KeyPair(observetest.SelfSigned(t, time.Now()))
		require.NoError(t, err)
		keys.proxmox = &tls.Config{Certificates: []tls.Certificate{pair}, CurvePreferences: []tls.CurveID{tls.X25519}, SessionTicketsDisabled: true}
	})
}

func hostKey(generation int) observetest.Key { return keys.hosts[generation%len(keys.hosts)] }

// DialContext puts the world behind the program's real reader, as Proxmox's API and the machines' SSH servers.
func (w *world) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	host, port, _ := net.SplitHostPort(address)
	var serve func(net.Conn)
	switch m := w.answering(host); {
	case address == proxmoxAddress && !w.proxmoxSilent:
		serve = w.serveProxmox
	case m == nil || port != "22":
		return nil, errors.New("no route to host")
	case m.keyRejected:
		serve = func(conn net.Conn) { observetest.Serve(conn, hostKey(m.generation), hostKey(0), nil) }
	default:
		shown, handle := hostKey(m.generation), w.shell(m)
		serve = func(conn net.Conn) { observetest.Serve(conn, shown, keys.owner, handle) }
	}
	listener := bufconn.Listen(1 << 13)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			serve(conn)
		}
	}()
	return listener.DialContext(ctx)
}

// shell answers the reader's scripts, which it tells by their variables.
func (w *world) shell(m *machine) observetest.Handler {
	return func(_ string, stdin io.Reader, stdout, _ io.Writer) int {
		switch script, _ := io.ReadAll(stdin); {
		case shell.Var(string(script), "ROLE") != "":
			_ = json.NewEncoder(stdout).Encode(w.report(m))
		case shell.Var(string(script), "ADDRESS") != "" && m.version != "":
			_, _ = io.WriteString(stdout, obstacle)
		case shell.Var(string(script), "FOLDER") != "" && m.broken:
			return 1
		}
		return 0
	}
}

func (w *world) report(m *machine) plan.Report {
	r := plan.Report{Version: m.version, Serving: w.serves(m) || m.lingers}
	if !r.Serving {
		return r
	}
	r.Health, r.Ready = map[netip.Addr]plan.Health{}, map[string]bool{}
	for _, other := range w.machines {
		if other.voter {
			address := netip.MustParseAddr(other.address)
			r.Members, r.Health[address] = append(r.Members, plan.Member{Node: other.name, Address: address}), plan.Health{Healthy: !other.down()}
		}
		if other.node {
			r.Ready[other.name] = !other.down() && !other.ejected
		}
	}
	return r
}

func (w *world) vm(id int) *machine {
	return w.first(func(m *machine) bool { return m.id == id && !m.gone })
}

func (w *world) serveProxmox(raw net.Conn) {
	conn := tls.Server(raw, keys.proxmox)
	defer conn.Close()
	request, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return
	}
	answer := httptest.NewRecorder()
	if data := w.proxmox(request); data == nil {
		answer.WriteHeader(http.StatusBadRequest)
	} else {
		_ = json.NewEncoder(answer).Encode(map[string]any{"data": data})
	}
	_ = answer.Result().Write(conn)
}

// proxmox returns the data of an answer, or nil for a refusal.
func (w *world) proxmox(r *http.Request) any {
	switch role(r.URL.Path) {
	case "version":
		return map[string]string{"version": "9.0.3"}
	case "nodes":
		var online []pve.Host
		for _, name := range hosts {
			online = append(online, pve.Host{Name: name, Status: "online"})
		}
		return online
	case "resources":
		guests := []pve.Guest{}
		for _, m := range w.those(func(m *machine) bool { return m.id != 0 && !m.gone }) {
			guests = append(guests, pve.Guest{ID: m.id, Name: m.name, Host: m.host, Type: "qemu"})
		}
		return guests
	case "replication":
		return []int{}
	case "storage":
		return []pve.Storage{{Name: "local", Content: "import", Active: true}, {Name: "local-lvm", Content: "images", Active: true}}
	case "network":
		return []pve.Bridge{{Name: "vmbr0"}}
	case "nextid":
		if id, _ := strconv.Atoi(r.FormValue("vmid")); w.vm(id) == nil {
			return id
		}
	case "config":
		id, _ := strconv.Atoi(role(r.URL.Path[:len(r.URL.Path)-len("/config")]))
		m := w.vm(id)
		if r.Method == http.MethodPut {
			m.protected = r.FormValue("protection") == "1"
		}
		config := pve.Config{"description": m.description, "scsi0": "lvm:root", "scsi1": "lvm:data,serial=data", "protection": fmt.Sprint(map[bool]int{true: 1}[m.protected])}
		if m.foreignDisk {
			config["scsi5"] = "lvm:photos"
		}
		return config
	}
	return nil
}
