package harness

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"coldstart/lab/cluster"
	"coldstart/lab/internal/k3s"
	"coldstart/lab/internal/network"
	"coldstart/lab/internal/pki"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/provider"
	"coldstart/lab/internal/sandbox"
)

// RoleCluster is the name under which the lab's binary runs what lives in the cluster.
const RoleCluster = "lab-cluster"

const accessFile = sandbox.Root + "/access.json"

// ClusterDir holds the in-cluster half's logs and timeline.
func (l *Lab) ClusterDir() string { return filepath.Join(l.Logs(), "cluster") }

// startCluster runs the in-cluster half at a spare address on the nodes' subnet,
// so that it outlives any one server.
func (l *Lab) startCluster(ctx context.Context) error {
	address, err := network.SpareAddress(l.Settings)
	if err != nil {
		return err
	}
	port, err := l.LAN.Plug(address, l.Settings.Network.Gateway)
	if err := cmp.Or(err, os.MkdirAll(l.ClusterDir(), 0o755)); err != nil {
		return err
	}
	output, err := proc.OpenLog(filepath.Join(l.ClusterDir(), "console.log"))
	if err != nil {
		return err
	}
	defer output.Close()
	options := cluster.Options{Dir: l.ClusterDir(), Exports: sandbox.Exports, Upstream: os.Getenv(provider.UpstreamVariable), Address: address.Addr(), RealK3s: l.RealK3s}
	if l.RealCilium {
		options.Datapath = &cluster.Datapath{Source: l.Inputs[ciliumSource], PodCIDR: l.Settings.Network.PodCIDR}
	}
	encoded, err := json.Marshal(options)
	if err != nil {
		return err
	}
	cmd := &exec.Cmd{Path: sandbox.Self, Args: []string{RoleCluster, string(encoded)}, Stdout: output, Stderr: output}
	cmd.SysProcAttr = ownGroup()
	if err := port.Do(cmd.Start); err != nil {
		return err
	}
	go func() {
		l.Progress.Notef("the in-cluster controllers stopped (%v); see %s", cmd.Wait(), output.Name())
	}()
	go func() {
		var access cluster.Access
		for proc.Sleep(ctx, 500*time.Millisecond) {
			access = l.readAccess(access)
			access.Machines = map[string]int{}
			for _, guest := range l.Machines() {
				if pid := guest.PID(); pid != 0 {
					access.Machines[guest.Name()] = pid
				}
			}
			// Renamed into place, so that the reader never sees half of it.
			_ = cmp.Or(WriteJSON(accessFile+".new", access), os.Rename(accessFile+".new", accessFile))
		}
	}()
	return nil
}

// readAccess reads the servers' disks for the way into the cluster, and marks its
// tokens. It stays with the last cluster while any server of that one exists.
func (l *Lab) readAccess(last cluster.Access) cluster.Access {
	var first, same cluster.Access
	for _, guest := range l.Machines() {
		ca, caErr := os.ReadFile(guest.Path(k3s.ServerCA + ".crt"))
		admin, adminErr := pki.Load(guest.Path(k3s.Admin))
		// The kubeconfig is written last.
		if _, err := os.Stat(guest.Path(k3s.Kubeconfig)); cmp.Or(caErr, adminErr, err) != nil {
			continue
		}
		for name, file := range map[string]string{"the k3s server token": k3s.TokenFile, "the k3s agent token": k3s.AgentTokenFile} {
			if token, _ := os.ReadFile(guest.Path(file)); bytes.HasSuffix(token, []byte("\n")) {
				l.Mark(name, strings.SplitN(strings.TrimSpace(string(token)), ":", 4)[3])
			}
		}
		if first.CA == nil {
			first = cluster.Access{CA: ca, Cert: admin.Cert, Key: admin.Key}
		}
		server := netip.AddrPortFrom(guest.Address(), 6443).String()
		if bytes.Equal(ca, first.CA) {
			first.Servers = append(first.Servers, server)
		}
		if bytes.Equal(ca, last.CA) {
			same = cluster.Access{CA: ca, Cert: last.Cert, Key: last.Key, Servers: append(same.Servers, server)}
		}
	}
	if same.CA != nil {
		return same
	}
	return first
}

// ownGroup keeps a background process out of reach of the shell's Ctrl-C.
func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// RunCluster is the process behind RoleCluster.
func RunCluster(args []string) error {
	if err := sandbox.Inside(); err != nil || len(args) != 1 {
		return cmp.Or(err, errors.New("need the options"))
	}
	options := cluster.Options{Access: func() (access cluster.Access, ok bool) {
		text, _ := os.ReadFile(accessFile)
		ok = json.Unmarshal(text, &access) == nil && len(access.Servers) > 0
		return access, ok
	}}
	if err := json.Unmarshal([]byte(args[0]), &options); err != nil {
		return err
	}
	return cluster.Run(context.Background(), options)
}
