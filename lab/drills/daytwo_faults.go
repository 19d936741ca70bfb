//go:build linux

package drills

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"coldstart/internal/settings"
	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{Name: "power-cut", Setup: dayTwo, Run: intact(powerCut),
		Claim: "after every node has been off, the VIP and the tiers return unaided"})
	register(Drill{Name: "unsafe-edits", Setup: dayTwo, Run: intact(unsafeEdits),
		Claim: "each edit that would cost a VM, a disk, quorum or access is refused, with nothing changed"})
	register(Drill{Name: "destroy-dead-cluster", Setup: dayTwo, Last: true, Run: destroyDeadCluster,
		Claim: "destroy finishes with every node off"})
	register(Drill{Name: "interrupted-up", Setup: &Setup{Stack: dayTwo.Stack, Set: dayTwo.Set}, Run: interruptedUp,
		Claim: "Pulumi is killed at five stages of a cold build and once in an upgrade, and the documented steps, which need no API, converge"})
}

func nodeNames(l *harness.Lab) []string {
	var names []string
	for _, n := range l.Settings.Nodes() {
		names = append(names, n.Name)
	}
	return names
}

func powerCut(ctx context.Context, l *harness.Lab) error {
	if err := l.Kill(nodeNames(l)...); err != nil {
		return err
	}
	if l.Ping(ctx) == nil {
		return errors.New("the API answers with every node off")
	}
	start := time.Now()
	return steps(
		func() error { return l.PowerOn(nodeNames(l)...) },
		func() error { return proc.Wait(ctx, "the VIP", 3*time.Minute, func() error { return l.Ping(ctx) }) },
		func() error {
			l.Progress.Notef("the VIP answered %.1f s after power came back", time.Since(start).Seconds())
			// What etcd holds is from before the cut, so ask Flux for a new verdict.
			request := time.Now().Format(time.RFC3339)
			return proc.Wait(ctx, "Flux", 3*time.Minute, func() error {
				handled, err := l.Kubectl(ctx, "annotate", "-n", "flux-system", "kustomization/platform", "--overwrite",
					"reconcile.fluxcd.io/requestedAt="+request, "-o", "jsonpath={.status.lastHandledReconcileAt}")
				if err == nil && strings.TrimSpace(handled) != request {
					proc.Sleep(ctx, 2*time.Second)
					err = errors.New("it has not reconciled since the cut")
				}
				return err
			})
		},
		func() error { return tiersReady(ctx, l) },
	)
}

// stateOf is each resource's URN, its id and when it last changed.
func stateOf(ctx context.Context, l *harness.Lab) ([]string, error) {
	var export struct {
		Deployment struct {
			Resources []struct{ URN, ID, Modified string }
		}
	}
	text, err := l.Export(ctx)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal([]byte(text), &export)
	var all []string
	for _, r := range export.Deployment.Resources {
		all = append(all, fmt.Sprint(r))
	}
	slices.Sort(all)
	return all, err
}

func unsafeEdits(ctx context.Context, l *harness.Lab) error {
	original, errFile := l.ReadStack()
	before, errState := stateOf(ctx, l)
	if err := errors.Join(errFile, errState); err != nil {
		return err
	}
	servers := l.Settings.Servers
	// Refusals are reported together, so edits that do not hide one another share an update.
	for _, c := range []struct{ edits, phrases []string }{
		{
			[]string{"servers[0].vmId=999", "servers[1].host=elsewhere", "servers[2].address=192.168.2.99", "workers[0].disks=[]", "versions.k3s=v1.38.0+k3s1"},
			[]string{"servers[0].vmId: ", "servers[1].host: ", "servers[2].address: ", "workers[0].disks[0]: ", "skips a minor version"},
		},
		{
			[]string{"workers[0].name=renamed", "servers[0].rootDisk=20GB", "network.podCidr=10.44.0.0/16", "network.serviceCidr=10.45.0.0/16", "network.vip=192.168.2.8", "versions.k3s=v1.36.0+k3s1"},
			[]string{"is no longer among", "servers[0].rootDisk: ", "network.podCidr: ", "network.serviceCidr: ", "network.vip: ", "is a downgrade"},
		},
		{[]string{raiseFounder(l), fmt.Sprint("servers[1].generation=", servers[1].Generation+1)}, []string{"which is no majority"}},
		{[]string{listing("servers", servers[0])}, []string{servers[1].Name + " is no longer among", servers[2].Name + " is no longer among"}},
	} {
		err := steps(
			func() error { return l.EditStack(c.edits...) },
			func() error { return harness.Refused(l.Up(ctx))(append(c.phrases, "nothing was changed")...) },
			func() error { return l.WriteStack(original) },
		)
		if err != nil {
			return err
		}
	}

	unpushed := filepath.Join(l.Dir, "gitops", "unpushed.txt")
	if err := os.WriteFile(unpushed, nil, 0o644); err != nil {
		return err
	}
	if err := errors.Join(harness.Refused(l.Up(ctx))("gitops/ here differs", "unpushed.txt"), os.Remove(unpushed)); err != nil {
		return err
	}
	after, err := stateOf(ctx, l)
	if err == nil && !slices.Equal(before, after) {
		err = fmt.Errorf("a refused update changed the state: %q", slices.DeleteFunc(after, func(r string) bool { return slices.Contains(before, r) }))
	}
	return err
}

func destroyDeadCluster(ctx context.Context, l *harness.Lab) error {
	if err := l.Kill(nodeNames(l)...); err != nil {
		return err
	}
	if _, err := l.Destroy(ctx); err != nil {
		return err
	}
	left, err := stateOf(ctx, l)
	if err == nil && len(left)+len(l.Proxmox.Guests()) > 0 {
		err = fmt.Errorf("%d VMs and %d resources are left", len(l.Proxmox.Guests()), len(left))
	}
	return err
}

func interruptedUp(ctx context.Context, l *harness.Lab) error {
	second := "/" + serversByName(l)[1].Name
	for _, stage := range []string{second + "/vm", "/" + l.Settings.Servers[0].Name + "/k3s", second + "/k3s", "cluster/cilium", "/tiers/storage"} {
		if err := killAt(ctx, l, stage); err != nil {
			return err
		}
		if err := recoverState(ctx, l); err != nil {
			return err
		}
		if err := eraseStrayVMs(ctx, l); err != nil {
			return err
		}
	}
	if err := l.Converge(ctx); err != nil {
		return err
	}
	return intact(func(ctx context.Context, l *harness.Lab) error {
		version, err := nextPatch(l)
		servers := serversByName(l)
		systemctl := func(servers []settings.Node, args ...string) (err error) {
			for _, server := range servers {
				_, failed := l.Exec(server.Name, append([]string{"systemctl"}, args...)...)
				err = errors.Join(err, failed)
			}
			return err
		}
		return steps(
			func() error { return errors.Join(err, l.EditStack("versions.k3s="+version)) },
			func() error { return killAt(ctx, l, second+"/k3s") },
			// With the API stopped everywhere, it cannot matter who held the VIP.
			func() error { return systemctl(servers, "stop", "k3s") },
			func() error { return recoverState(ctx, l) },
			// The second server stays as an update that is killed during its restart leaves it.
			func() error { return systemctl([]settings.Node{servers[0], servers[2]}, "start", "--no-block", "k3s") },
			func() error { return proc.Wait(ctx, "the VIP", 3*time.Minute, func() error { return l.Ping(ctx) }) },
			func() error { return apply(ctx, l) },
		)
	})(ctx, l)
}

// begins tells whether a line of Pulumi's output says that it has begun to create or update a resource.
func begins(line, resource string) bool {
	return strings.Contains(line, resource+" creating") || strings.Contains(line, resource+" updating")
}

// killAt kills an update just after it has begun to create or update a resource.
func killAt(ctx context.Context, l *harness.Lab, resource string) error {
	running, kill := context.WithCancel(ctx)
	defer kill()
	_, err := l.Watch(running, func(line string) {
		if begins(line, resource) {
			time.AfterFunc(300*time.Millisecond, kill)
		}
	}, "up", "--yes", "--skip-preview")
	if running.Err() == nil {
		return errors.Join(fmt.Errorf("the update ended before %s", resource), err)
	}
	l.Progress.Notef("killed at %s", resource)
	return nil
}

// recoverState takes the steps that the operations page gives, up to the next pulumi up.
func recoverState(ctx context.Context, l *harness.Lab) error {
	file := filepath.Join(l.Out, "interrupted.json")
	for _, command := range [][]string{{"cancel", "--yes"}, {"stack", "export", "--file", file}, {"stack", "import", "--file", file}} {
		if _, err := l.Pulumi(ctx, command...); err != nil {
			return err
		}
	}
	return os.Remove(file)
}

// eraseStrayVMs deletes by hand each VM that Proxmox made and state never heard of, once up has named it.
func eraseStrayVMs(ctx context.Context, l *harness.Lab) error {
	recorded, err := stateOf(ctx, l)
	var strays, phrases []string
	for _, guest := range l.Proxmox.Guests() {
		if !strings.Contains(strings.Join(recorded, "\n"), "/"+guest.Name()+"/vm ") {
			strays, phrases = append(strays, guest.Name()), append(phrases, fmt.Sprintf("already in use by %q", guest.Name()))
		}
	}
	if err != nil || len(strays) == 0 {
		return err
	}
	return errors.Join(harness.Refused(l.Up(ctx))(phrases...), l.Erase(strays...))
}
