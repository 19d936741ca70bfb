//go:build linux

package drills

import (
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
	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

// moveVIP makes a server the only holder of the VIP.
func moveVIP(ctx context.Context, l *harness.Lab, server string) error {
	patch := fmt.Sprintf(`{"spec": {"holderIdentity": %q}}`, server)
	if _, err := l.Kubectl(ctx, "patch", "lease", "plndr-cp-lock", "-n", "kube-system", "--type=merge", "-p", patch); err != nil {
		return err
	}
	return proc.Wait(ctx, "the VIP to move to "+server, time.Minute, func() error {
		if holder, err := l.VIPHolder(); err != nil || holder != server {
			return errors.Join(err, fmt.Errorf("it is on %q", holder))
		}
		return l.Ping(ctx)
	})
}

// polling calls poll at intervals while operate runs.
func polling(ctx context.Context, interval time.Duration, poll func(context.Context), operate func() error) error {
	ctx, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() {
		for proc.Sleep(ctx, interval) {
			poll(ctx)
		}
	})
	return operate()
}

// keepsVIP reports the longest time between two answers on the VIP while operate runs.
// It requires that this was no longer than the lease plus 10 s, which is what an unplanned loss may take.
func keepsVIP(ctx context.Context, l *harness.Lab, operate func() error) error {
	limit, answered := l.Settings.KubeVip.LeaseDuration+10*time.Second, time.Now()
	var longest time.Duration
	var ended time.Time
	err := polling(ctx, 100*time.Millisecond, func(ctx context.Context) {
		err := l.Ping(ctx)
		if gap := time.Since(answered); gap > longest {
			longest, ended = gap, time.Now()
		}
		if err == nil {
			answered = time.Now()
		}
	}, operate)
	l.Progress.Notef("the longest gap on the VIP was %.1f s, and ended at %s", longest.Seconds(), ended.Format(time.TimeOnly))
	if err == nil && longest > limit {
		err = fmt.Errorf("the VIP did not answer for %s, which is over %s", longest, limit)
	}
	return err
}

// available is keepsVIP for a rollout. It also requires that exactly one server
// at a time went down, and that each had handed the VIP over before it did.
func available(ctx context.Context, l *harness.Lab, operate func() error) error {
	servers, vip := l.Settings.Servers, " "+l.Settings.Network.VIP.String()+"/"
	var down, mostDown, withVIP []string
	err := polling(ctx, 100*time.Millisecond, func(context.Context) {
		before := down
		if down = serversDown(servers); len(down) > len(mostDown) {
			mostDown = down
		}
		for _, name := range down {
			if slices.Contains(before, name) {
				continue
			}
			if addresses, _ := l.Exec(name, "ip", "-4", "-o", "address"); strings.Contains(addresses, vip) {
				withVIP = append(withVIP, name)
			}
		}
	}, func() error { return keepsVIP(ctx, l, operate) })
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
			conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(server.Address, settings.APIPort).String(), time.Second)
			if err != nil {
				down[i] = server.Name
				return
			}
			_ = conn.Close()
		})
	}
	wg.Wait()
	return slices.DeleteFunc(down, func(name string) bool { return name == "" })
}
