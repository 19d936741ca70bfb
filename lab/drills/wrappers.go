package drills

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"coldstart/internal/settings"
	"coldstart/lab/internal/proc"
)

func await(s *script, line []string) error {
	limit := 3 * time.Minute
	if given, err := time.ParseDuration(line[0]); err == nil {
		limit, line = given, line[1:]
	}
	return proc.Wait(s.ctx, "it", limit, func() error {
		start := time.Now()
		err := s.do(line...)
		if err != nil {
			// The cluster gets at least half of the time.
			proc.Sleep(s.ctx, min(time.Since(start), 2*time.Second))
		}
		return err
	})
}

// note is what a line printed.
type note struct {
	line []string
	said string
}

func let(s *script, args []string) error {
	err := s.do(args[1:]...)
	if err == nil && s.said == "" {
		err = errors.New("it prints nothing, so there would be nothing to compare")
	}
	s.noted[args[0]] = note{args[1:], s.said}
	s.ts.Setenv(args[0], s.said)
	return err
}

// compare runs a note's line again, and requires something of the lines that it printed before and prints now.
func (s *script) compare(n note, holds func(gone, stayed, came []string) bool) error {
	if err := s.do(n.line...); err != nil {
		return err
	}
	before, now := strings.Split(n.said, "\n"), strings.Split(s.said, "\n")
	without := func(all, some []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(some, line) })
	}
	if gone, came := without(before, now), without(now, before); !holds(gone, without(now, came), came) {
		return fmt.Errorf("%s no longer prints %.150q, and now prints %.150q, of %d lines", n.line[0], gone, came, len(now))
	}
	return nil
}

func comparing(holds func(gone, stayed, came []string) bool) wrapper {
	return func(s *script, names []string) (err error) {
		for _, name := range names {
			err = cmp.Or(err, s.compare(s.noted[name], holds))
		}
		return err
	}
}

func equal(gone, _, came []string) bool { return len(gone)+len(came) == 0 }

var (
	same    = comparing(equal)
	changed = comparing(func(_, stayed, _ []string) bool { return len(stayed) == 0 })
	kept    = comparing(func(gone, _, _ []string) bool { return len(gone) == 0 })
)

// keeping runs a line, and requires that each of some commands prints the same afterwards.
func (s *script) keeping(line []string, looks ...string) error {
	var notes []note
	for _, look := range looks {
		if err := s.do(look); err != nil {
			return err
		}
		notes = append(notes, note{[]string{look}, s.said})
	}
	err := s.do(line...)
	defer func(said string) { s.said = said }(s.said)
	for _, n := range notes {
		err = errors.Join(s.compare(n, equal), err)
	}
	return err
}

func sparing(s *script, line []string) error { return s.keeping(line, "machines") }

func refused(s *script, line []string) error {
	return s.keeping(append([]string{"!"}, line...), "machines", "state")
}

func rebuilding(s *script, args []string) error {
	old, _ := s.VM(args[0]) // It may have none.
	if err := s.do(args[1:]...); err != nil {
		return err
	}
	if vm, _ := s.VM(args[0]); vm.Incarnation <= old.Incarnation || vm.Status != "running" {
		return fmt.Errorf("%s should have a new VM that runs, and has %+v", args[0], vm)
	}
	return nil
}

// polling calls poll ten times a second while operate runs.
func (s *script) polling(poll func(context.Context), operate func() error) error {
	ctx, stop := context.WithCancel(s.ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		for proc.Sleep(ctx, 100*time.Millisecond) {
			poll(ctx)
		}
	})
	return operate()
}

func keepingVIP(s *script, line []string) error {
	limit, answered := s.Settings.KubeVip.LeaseDuration+10*time.Second, time.Now()
	var longest time.Duration
	err := s.polling(func(ctx context.Context) {
		err := s.Ping(ctx)
		if longest = max(longest, time.Since(answered)); err == nil {
			answered = time.Now()
		}
	}, func() error { return s.do(line...) })
	s.Progress.Notef("the longest gap on the VIP was %.1f s", longest.Seconds())
	if err == nil && longest > limit {
		err = fmt.Errorf("the VIP did not answer for %s, which is over %s", longest, limit)
	}
	return err
}

func rolling(s *script, line []string) error {
	var down, mostDown, withVIP []string
	servers := s.Settings.Servers
	err := s.polling(func(context.Context) {
		before := down
		if down = serversDown(servers); len(down) > len(mostDown) {
			mostDown = down
		}
		for _, holder := range s.VIPHolders() {
			if name := holder.Name(); slices.Contains(down, name) && !slices.Contains(before, name) {
				withVIP = append(withVIP, name)
			}
		}
	}, func() error { return keepingVIP(s, line) })
	switch {
	case err != nil:
		return err
	case len(mostDown) != 1:
		return fmt.Errorf("the most servers down together were %q, and should be one", mostDown)
	case len(withVIP) > 0:
		return fmt.Errorf("%q still had the VIP when their API stopped", withVIP)
	}
	return nil
}

// serversDown asks all at the same moment, so that two outages in a row do not look like one of two.
func serversDown(servers []settings.Node) []string {
	down := make([]string, len(servers))
	var wg sync.WaitGroup
	for i, server := range servers {
		wg.Go(func() {
			if conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(server.Address, settings.APIPort).String(), time.Second); err != nil {
				down[i] = server.Name
			} else {
				_ = conn.Close()
			}
		})
	}
	wg.Wait()
	return slices.DeleteFunc(down, func(name string) bool { return name == "" })
}
