package stacks_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"coldstart/components/mocks"
)

// machine is a VM or an existing machine in the model.
type machine struct {
	name, host, address string
	// id is zero for an existing machine.
	id, generation int
	// off is true also of one that is gone: deleted, or wiped by a reinstall. The cluster may still list it.
	off, gone bool
	// These are a VM's, in Proxmox.
	protected, foreignDisk bool
	description            string
	// version is that of its k3s, if it has one. A voter is in etcd, and a node is in Kubernetes.
	version             string
	server, voter, node bool
	// ejected is true of a server that etcd has removed, which cannot come back.
	ejected bool
	// keyRejected is true if it does not accept the stack's SSH key, and broken if its k3s does not start.
	keyRejected, broken bool
	// lingers is true of a server whose API says that it is ready, whatever etcd does.
	lingers bool
}

// world is Proxmox, etcd, Kubernetes and Longhorn. Its steps do what the scripts promise,
// and nothing in it protects the cluster from a VM's deletion: that is the program's job.
type world struct {
	machines []*machine
	// volumes holds each volume's replicas. The first volume has only one.
	volumes                [3][]*machine
	founded, proxmoxSilent bool
	// harm is the first thing that must never happen.
	harm error
}

// clone leaves out the volumes, which nobody observes.
func (w *world) clone() *world {
	other := &world{founded: w.founded, proxmoxSilent: w.proxmoxSilent}
	for _, m := range w.machines {
		other.machines = append(other.machines, new(*m))
	}
	return other
}

func (w *world) harmed(format string, args ...any) {
	if w.harm == nil {
		w.harm = fmt.Errorf(format, args...)
	}
}

func (w *world) those(are func(*machine) bool) []*machine {
	return slices.DeleteFunc(slices.Clone(w.machines), func(m *machine) bool { return !are(m) })
}

// first returns nil if there is none.
func (w *world) first(is func(*machine) bool) *machine { return append(w.those(is), nil)[0] }

// named returns the machine that has the name now, and member the one that the cluster knows by it.
func (w *world) named(name string) *machine {
	return w.first(func(m *machine) bool { return m.name == name && !m.gone })
}

func (w *world) member(name string) *machine {
	return w.first(func(m *machine) bool { return m.name == name && (m.voter || m.node) })
}

func (w *world) answering(address string) *machine {
	return w.first(func(m *machine) bool { return m.address == address && !m.off })
}

func (w *world) voters() []*machine { return w.those(func(m *machine) bool { return m.voter }) }

func (m *machine) down() bool { return m.off || m.broken }

func (w *world) votersDown(except ...string) int {
	return len(w.those(func(m *machine) bool { return m.voter && m.down() && !slices.Contains(except, m.name) }))
}

func (w *world) hasQuorum() bool { return 2*w.votersDown() < len(w.voters()) }

func (w *world) serves(m *machine) bool { return m.voter && !m.down() && w.hasQuorum() }

// heal has Longhorn place the replicas that are missing.
func (w *world) heal(pick func(n int) int) {
	for i, replicas := range w.volumes {
		room := w.those(func(m *machine) bool { return m.node && !m.off && !slices.Contains(replicas, m) })
		readable := len(replicas) == 0 || slices.ContainsFunc(replicas, func(m *machine) bool { return !m.off })
		if len(replicas) <= i && len(room) > 0 && readable {
			w.volumes[i] = append(replicas, room[pick(len(room))])
		}
	}
}

// lose is the owner's own doing, or a disaster's. A volume that only m held is given up.
func (w *world) lose(m *machine) {
	w.dropReplicas(m)
	m.off, m.gone = true, true
	if m.id == 0 {
		w.machines = append(w.machines, &machine{name: m.name, address: m.address})
	}
}

func (w *world) dropReplicas(m *machine) {
	for i, replicas := range w.volumes {
		w.volumes[i] = slices.DeleteFunc(replicas, func(other *machine) bool { return other == m })
	}
}

// deleteVM is the program's doing.
func (w *world) deleteVM(m *machine) {
	if m.voter || m.node {
		w.harmed("the VM of %s was deleted while it was a member", m.name)
	}
	if m.foreignDisk {
		w.harmed("the VM of %s was deleted with its owner's disk", m.name)
	}
	for i, replicas := range w.volumes {
		if len(replicas) == 1 && replicas[0] == m {
			w.harmed("the VM of %s was deleted with the last replica of volume %d", m.name, i)
		}
	}
	w.lose(m)
}

func role(name string) string { return name[strings.LastIndex(name, "/")+1:] }

// run carries out a step. If halfway is true it stops after the first thing that lasts.
func (w *world) run(r *mocks.Resource, halfway bool) error {
	address, _ := r.Input("connection.host").(string)
	host, subject := w.answering(address), w.member(r.Var("NODE"))
	if host == nil {
		return fmt.Errorf("no route to %s", address)
	}
	switch role(r.Name) {
	case "first-boot":
		if host.id == 0 && host.version != "" {
			return errors.New(host.name + " " + obstacle)
		} else if host.id == 0 {
			host.generation = generationOf(r)
		}
		return nil
	case "baseline", "download", "snapshot", "kube-vip", "back-from-reboot", "restore-inbox", "restore-receive", "restore-rebooted":
		return nil
	case "k3s":
		return w.install(host, r, halfway)
	case "os-upgrade":
		w.restart(host)
		return nil
	case "stop":
		if host.voter || host.node {
			w.harmed("k3s was stopped on %s while it was a member", host.name)
		}
		return nil
	case "restore-stop":
		host.voter, host.ejected = false, false
		return nil
	case "restore-reset":
		w.reset(host, r.Var("VERSION"))
	case "drain":
		voting := subject != nil && subject.voter && !subject.down()
		switch {
		case r.Var("RESTORING") == "true" || r.Var("OUTAGE") == "true":
			return nil
		case !host.server && voting: // the script refuses this too, and the update could then never finish
			w.harmed("%s was drained by %s, which cannot ask etcd what it can spare", subject.name, host.name)
		case !host.server:
			return nil
		case voting && w.votersDown() > 0:
			return errors.New("stopping it could lose quorum")
		}
	case "ready":
		if subject == nil || subject.off || !subject.node {
			return errors.New("it has not registered")
		}
	case "retire-before-joins", "retire-after-joins":
		if w.serves(host) && strings.Contains(r.Input("stdin").(string), "leave_etcd") {
			return w.retire(subject, strings.Fields(r.Var("LEAVING")), r.Var("ONLY_DEAD") == "true", halfway)
		}
	case "verify":
		for name := range strings.FieldsSeq(r.Var("NODES")) {
			if m := w.member(name); m == nil || !m.node || m.off && !slices.Contains(strings.Fields(r.Var("MAY_BE_OFF")), name) {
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
func (w *world) restart(m *machine) {
	if n := len(w.voters()); m.voter && !m.down() && n > 2 && w.hasQuorum() && 2*(w.votersDown()+1) >= n {
		w.harmed("restarting %s lost quorum", m.name)
	}
	m.off = false
}

func (w *world) install(m *machine, r *mocks.Resource, halfway bool) error {
	was, version := m.version, r.Var("VERSION")
	if step := minor(version) - minor(was); m.voter && (step < 0 || step > 1) {
		w.harmed("the data of %s went from k3s %s to %s", m.name, was, version)
	}
	switch m.server, m.version = r.Var("ROLE") == "server", version; {
	case m.ejected:
		return errors.New("it was removed from etcd")
	case w.member(m.name) != nil && w.member(m.name) != m:
		return errors.New("another machine has that name in the cluster")
	case m.voter:
		w.restart(m)
	case m.server && r.Var("MAY_FOUND") == "true":
		if w.founded {
			w.harmed("%s founded a second cluster", m.name)
		}
		w.founded = true
	case !w.hasQuorum() || m.server && w.votersDown() > 0:
		return errors.New("etcd admits nobody")
	}
	m.voter, m.node = m.server, m.node || !halfway
	return nil
}

func minor(version string) (n int) {
	_, _ = fmt.Sscanf(semver.MajorMinor(version), "v1.%d", &n)
	return n
}

// reset loads a snapshot on one server, and forgets the machines that the restore has not stopped.
func (w *world) reset(first *machine, version string) {
	for _, m := range w.machines {
		if m.voter && !m.gone && m.id != 0 {
			w.harmed("%s kept the etcd from before the restore", m.name)
		}
		if m.ejected, m.voter = m.voter, false; m.off {
			m.node = false
			w.dropReplicas(m)
		}
	}
	first.server, first.voter, first.version = true, true, version
}

func (w *world) retire(m *machine, leaving []string, onlyDead, halfway bool) error {
	if m == nil {
		return nil
	}
	alive := !m.off && !m.ejected
	switch {
	case alive && onlyDead:
		return nil
	case m.voter && alive && w.votersDown() > 0, m.voter && w.votersDown(leaving...) > 0:
		return errors.New("servers that are to stay are down")
	case alive && m.id != 0 && w.proxmoxSilent:
		w.harmed("%s left the cluster while Proxmox could not delete its VM", m.name)
	}
	staying := w.those(func(o *machine) bool { return o.node && !o.off && !slices.Contains(leaving, o.name) })
	for i, replicas := range w.volumes {
		others := slices.DeleteFunc(slices.Clone(replicas), func(o *machine) bool { return o == m })
		if len(others) < len(replicas) && !slices.ContainsFunc(others, func(o *machine) bool { return !o.off }) {
			if m.off || len(staying) == 0 {
				return errors.New("a volume needs its replica")
			}
			others = append(others, staying[0])
		}
		w.volumes[i] = others
	}
	m.ejected, m.voter, m.node = m.server, false, m.node && m.server && halfway
	if !w.hasQuorum() {
		w.harmed("removing %s lost quorum", m.name)
	}
	return nil
}
