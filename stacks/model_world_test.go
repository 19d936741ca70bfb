package stacks_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"coldstart/components/mocks"
	"coldstart/internal/plan"
	"coldstart/internal/settings"
)

// guest is a VM in the model.
type guest struct {
	name, host, address string
	id                  int
	off                 bool
	// server is set once k3s runs as one. A voter is in etcd, and a node is in Kubernetes.
	server, voter, node bool
	// ejected is true of a server that etcd has removed, which cannot come back.
	ejected bool
}

// world is Proxmox, etcd, Kubernetes and Longhorn. Its steps do what the scripts promise,
// and nothing in it protects the cluster from a VM's deletion: that is the program's job.
type world struct {
	guests map[string]*guest
	// volumes holds each volume's replicas. The first volume has only one.
	volumes     [3][]*guest
	founded     bool
	keyRejected bool
	// harm is the first thing that must never happen.
	harm error
}

func (w *world) harmed(format string, args ...any) {
	if w.harm == nil {
		w.harm = fmt.Errorf(format, args...)
	}
}

func (w *world) those(are func(*guest) bool) (found []*guest) {
	for _, name := range slices.Sorted(maps.Keys(w.guests)) {
		if are(w.guests[name]) {
			found = append(found, w.guests[name])
		}
	}
	return found
}

func (w *world) voters() []*guest { return w.those(func(g *guest) bool { return g.voter }) }

func (w *world) votersDown(except ...string) int {
	return len(w.those(func(g *guest) bool { return g.voter && g.off && !slices.Contains(except, g.name) }))
}

func (w *world) hasQuorum() bool { return 2*w.votersDown() < len(w.voters()) }

func (w *world) serves(g *guest) bool { return g.voter && !g.off && w.hasQuorum() }

// heal has Longhorn place the replicas that are missing.
func (w *world) heal(pick func(n int) int) {
	for i, replicas := range w.volumes {
		room := w.those(func(g *guest) bool { return g.node && !g.off && !slices.Contains(replicas, g) })
		readable := len(replicas) == 0 || slices.ContainsFunc(replicas, func(g *guest) bool { return !g.off })
		if len(replicas) <= i && len(room) > 0 && readable {
			w.volumes[i] = append(replicas, room[pick(len(room))])
		}
	}
}

func (w *world) deleteGuest(name string) {
	g := w.guests[name]
	if g.voter || g.node {
		w.harmed("the VM of %s was deleted while it was a member", name)
	}
	for i, replicas := range w.volumes {
		if len(replicas) == 1 && replicas[0] == g {
			w.harmed("the VM of %s was deleted with the last replica of volume %d", name, i)
		}
	}
	delete(w.guests, name)
}

// run carries out a step. If halfway is true it stops after the first thing that lasts.
func (w *world) run(r *mocks.Resource, halfway bool) error {
	hosts := w.those(func(g *guest) bool { return g.address == r.Input("connection.host") && !g.off })
	if len(hosts) == 0 {
		return fmt.Errorf("no route to %s", r.Input("connection.host"))
	}
	host, subject := hosts[0], w.guests[r.Var("NODE")]
	switch role := r.Name[strings.LastIndex(r.Name, "/")+1:]; role {
	case "first-boot", "baseline", "download", "snapshot", "kube-vip":
		return nil
	case "k3s":
		return w.install(host, r, halfway)
	case "drain":
		if subject.voter && !subject.off && host.server && w.votersDown() > 0 {
			return errors.New("stopping it could lose quorum")
		} else if !host.server {
			return nil
		}
	case "ready":
		if subject.off || !subject.node {
			return errors.New("it has not registered")
		}
	case "retire-before-joins", "retire-after-joins":
		if w.serves(host) {
			return w.retire(subject, strings.Fields(r.Var("LEAVING")), r.Var("ONLY_DEAD") == "true", halfway)
		}
	case "verify":
		for name := range strings.FieldsSeq(r.Var("NODES")) {
			if g := w.guests[name]; !g.node || g.off && !slices.Contains(strings.Fields(r.Var("MAY_BE_OFF")), name) {
				return errors.New(name + " is not Ready")
			}
		}
	}
	if !w.serves(host) {
		return errors.New("the API does not answer on " + host.name)
	}
	return nil
}

// restart also starts a VM that is off. With fewer than three servers, every restart is an outage.
func (w *world) restart(g *guest) {
	if n := len(w.voters()); g.voter && !g.off && n > 2 && 2*(w.votersDown()+1) >= n {
		w.harmed("restarting %s lost quorum", g.name)
	}
	g.off = false
}

func (w *world) install(g *guest, r *mocks.Resource, halfway bool) error {
	switch g.server = r.Var("ROLE") == "server"; {
	case g.ejected:
		return errors.New("it was removed from etcd")
	case g.voter:
		w.restart(g)
	case g.server && r.Var("MAY_FOUND") == "true":
		if w.founded {
			w.harmed("%s founded a second cluster", g.name)
		}
		w.founded = true
	case !w.hasQuorum() || g.server && w.votersDown() > 0:
		return errors.New("etcd admits nobody")
	}
	g.voter, g.node = g.server, g.node || !halfway
	return nil
}

func (w *world) retire(g *guest, leaving []string, onlyDead, halfway bool) error {
	if g == nil || !g.voter && !g.node {
		return nil
	}
	alive := !g.off && !g.ejected
	switch {
	case alive && onlyDead:
		return nil
	case g.voter && alive && w.votersDown() > 0, g.voter && w.votersDown(leaving...) > 0:
		return errors.New("servers that are to stay are down")
	}
	staying := w.those(func(o *guest) bool { return o.node && !o.off && !slices.Contains(leaving, o.name) })
	for i, replicas := range w.volumes {
		others := slices.DeleteFunc(slices.Clone(replicas), func(o *guest) bool { return o == g })
		if len(others) < len(replicas) && !slices.ContainsFunc(others, func(o *guest) bool { return !o.off }) {
			if g.off || len(staying) == 0 {
				return errors.New("a volume needs its replica")
			}
			others = append(others, staying[0])
		}
		w.volumes[i] = others
	}
	g.ejected, g.voter, g.node = g.server, false, g.node && g.server && halfway
	if !w.hasQuorum() {
		w.harmed("removing %s lost quorum", g.name)
	}
	return nil
}

// Facts, Branch, ImageChecksum and KeepSnapshots make the world the program's live checks.
func (w *world) Facts(_ context.Context, s *settings.Settings, memory plan.State, plan plan.Plan) (plan.Facts, error) {
	f := plan.Facts{Servers: map[string]plan.ServerStatus{}, Guests: map[int]plan.Guest{}}
	live := &plan.Membership{Ready: map[string]bool{}}
	for _, g := range w.guests {
		f.Guests[g.id] = plan.Guest{Name: g.name, Host: g.host}
		if g.voter {
			live.Etcd = append(live.Etcd, netip.MustParseAddr(g.address))
		}
		if g.node {
			live.Ready[g.name] = !g.off && !g.ejected
		}
	}
	for _, n := range s.Servers {
		if g := w.guests[n.Name]; memory.Machines[n.Name].HostKey != "" {
			status := plan.ServerStatus{LoggedIn: g != nil && !g.off && !w.keyRejected, KeyRejected: w.keyRejected}
			if status.LoggedIn && w.serves(g) {
				status.Cluster = live
			}
			status.Down = status.LoggedIn && g.server && status.Cluster == nil
			f.Servers[n.Name] = status
		}
	}
	for _, claim := range plan.Claims(s, memory) {
		if len(w.those(func(g *guest) bool { return g.address == claim.Address.String() && !g.off })) > 0 {
			f.Answering = append(f.Answering, claim)
		}
	}
	return f, nil
}

func (w *world) Branch(context.Context, *settings.Settings) (livecheck.Tree, error) {
	return livecheck.Checkout(projectDir)
}

func (w *world) ImageChecksum(context.Context, *settings.Settings) (string, error) {
	return strings.Repeat("a", 64), nil
}

func (w *world) KeepSnapshots(context.Context, *settings.Settings, plan.SnapshotMove) ([]string, error) {
	return nil, nil
}
