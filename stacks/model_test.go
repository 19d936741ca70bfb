package stacks_test

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	sequences = flag.Int("sequences", 40, "how many sequences the model test draws")
	firstSeed = flag.Int("seed", 0, "the seed of its first sequence")
)

func pick[T any](o *owner, among []T) T { return among[o.random.IntN(len(among))] }

func (o *owner) oneIn(n int) bool { return o.random.IntN(n) == 0 }

// draw returns one of n kinds of event. Each history has a few that it favours, and so meets their rare combinations more often.
func (o *owner) draw(what string, n int) int {
	if o.favourites[what] == nil {
		o.favourites[what] = []int{o.random.IntN(n), o.random.IntN(n)}
	}
	if o.oneIn(3) {
		return o.random.IntN(n)
	}
	return pick(o, o.favourites[what])
}

func (o *owner) edit() {
	if len(o.earlier) > 0 && o.oneIn(3) {
		// Mostly the last edit is undone. Any earlier file is that of a stale checkout.
		back := min(o.random.IntN(len(o.earlier)+2), len(o.earlier)-1)
		o.file, o.earlier = o.earlier[back], o.earlier[:back]
		return
	}
	o.earlier = append(o.earlier, o.file.clone())
	for o.change(); o.oneIn(3); {
		o.change()
	}
}

func (o *owner) change() {
	f := &o.file
	switch servers, workers := f.listed("s"), f.listed("w"); o.draw("edit", 16) {
	case 0, 1, 2:
		grow := o.oneIn(3)
		for range 2 {
			if len(servers) == 1 || len(servers) == 3 && grow {
				f.add(o.free("s", false))
			} else {
				f.drop(pick(o, f.listed("s")))
			}
		}
	case 3, 4:
		o.random.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
		for _, name := range servers[:min(len(servers), 1+o.random.IntN(2))] {
			f.add(o.free("s", true))
			f.drop(name)
		}
	case 5, 6:
		f.add(o.free("w", false))
	case 7:
		for _, name := range workers[o.random.IntN(len(workers)+1):] {
			f.drop(name)
		}
	case 8, 9:
		for range 1 + o.random.IntN(4)/3 {
			f.nodes[pick(o, f.listed(""))]++
		}
	case 10, 11:
		f.memory++
	case 12:
		f.os++
	case 13:
		f.k3s = min(f.k3s+1+o.random.IntN(2), len(k3sVersions)-1)
	case 14:
		f.protect = !f.protect
	default:
		f.longhorn++
	}
}

func (o *owner) toggle(m *machine) {
	if m.off = !m.off || m.gone; !o.hasQuorum() {
		m.off = m.gone
	}
	o.tell("%s is off: %t", m.name, m.off)
}

// luck stops, starts, migrates and loses machines, and silences Proxmox. It never costs quorum by itself.
func (o *owner) luck() {
	o.heal(o.random.IntN)
	o.proxmoxSilent = o.oneIn(8)
	m := pick(o, o.those(func(m *machine) bool { return !m.gone && m.generation > 0 }))
	switch was := m.off; o.draw("luck", 12) {
	case 0, 1, 2, 3:
		o.toggle(m)
	case 4, 5:
		m.host = pick(o, hosts)
	case 6:
		o.refresh()
		o.tell("refresh")
	case 7:
		m.foreignDisk = m.id != 0
	case 8:
		if m.off = true; o.hasQuorum() && m.id != 0 {
			o.lose(m)
		} else {
			m.off = was
		}
	}
	o.tell("Proxmox is silent: %t, %+v", o.proxmoxSilent, *m)
}

// disaster loses some of the VMs, or none: a restore also undoes a mistake.
func (o *owner) disaster() {
	for _, m := range o.those(func(m *machine) bool { return !m.gone && m.id != 0 })[1:] {
		if o.oneIn(3) {
			o.lose(m)
			o.tell("%s is lost", m.name)
		}
	}
}

// part returns what a flag's glob takes in: one resource, all of one kind, or all of one node.
func (o *owner) part() string {
	name := pick(o, o.state.Names())
	if o.oneIn(2) {
		name = at(pick(o, append(o.file.listed(""), o.file.remove...)) + "/" +
			pick(o, []string{"vm", "identity", "drain", "restart", "k3s", "departure", "retire-before-joins", "retire-after-joins"}))
	}
	return pick(o, []string{name + "$", "/" + role(name) + "$", name[:strings.LastIndex(name, "/")+1]})
}

func (o *owner) flags() (f flags) {
	if o.oneIn(2) {
		f = flags{failAt: "any", failAfter: o.oneIn(2), continueOnError: o.oneIn(3)}
	}
	switch o.draw("flag", 12) {
	case 0:
		f.replace, f.ignoreProtect = o.part(), o.oneIn(3)
	case 1:
		f.target = o.part()
	case 2:
		f.exclude = o.part()
	}
	return f
}

// TestNoSequenceCostsAMember draws edits, upgrades, flags, failures, undos, restores and bad luck, and ends
// with an update from an earlier state. Nothing may be lost, and the program's advice must lead to a finished update.
//
//	go test ./stacks -run NoSequenceCosts -seed 1000 -sequences 2000
func TestNoSequenceCostsAMember(t *testing.T) {
	for n := range *sequences {
		seed := *firstSeed + n
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			o := newOwner(t, uint64(seed))
			if o.oneIn(3) {
				o.owns("s4", "w2")
			}
			var err error
			for range 4 {
				o.luck()
				refused := errors.As(err, new(refusal))
				if err != nil && !refused && o.hasQuorum() && o.oneIn(2) { // whatever broke the update may have stopped a server too
					o.toggle(pick(o, o.voters()))
				}
				switch {
				case refused && !o.oneIn(3) && o.followAdvice(err):
				case err == nil || refused || !o.oneIn(4):
					o.edit()
				}
				if o.oneIn(12) {
					o.disaster()
					err = o.restore(o.flags())
				} else {
					err = o.update(o.flags())
				}
			}
			o.settle()
			if o.oneIn(3) {
				o.state, o.file = pick(o, o.states), pick(o, append(o.earlier, o.file))
				o.tell("from an earlier state, up %+v: %v", o.file, o.up(o.file.config(), flags{}))
				require.NoError(t, o.harm)
			}
		})
	}
}
