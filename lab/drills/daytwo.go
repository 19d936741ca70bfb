//go:build linux

package drills

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/internal/settings"
	"coldstart/lab/harness"
	"coldstart/lab/internal/k3s"
	"coldstart/lab/internal/proc"
)

// dayTwo is three servers and a worker. Its drills leave that many, though names,
// generations and the version move on.
var dayTwo = &Setup{Stack: "prod", Converged: true, Set: with(lean,
	"nodeDefaults.protect=false", "workers=[{name: worker-1, address: 192.168.2.13, vmId: 213, host: pve1}]",
)}

type drillFunc = func(context.Context, *harness.Lab) error

// intact wraps a drill with what every operation must leave true: an object written
// beforehand is still there, in the one same etcd cluster, and nothing is left to do.
func intact(operate drillFunc) drillFunc {
	return func(ctx context.Context, l *harness.Lab) error {
		name := "witness-" + strings.ToLower(rand.Text()[:8])
		var written string
		err := proc.Wait(ctx, "a write", time.Minute, func() (err error) {
			written, err = l.Kubectl(ctx, "create", "configmap", name, "-n", "default", "-o", "jsonpath={.metadata.uid}")
			return err
		})
		if err != nil {
			return err
		}
		cluster, err := l.CheckEtcd()
		if err != nil {
			return err
		}
		if err := operate(ctx, l); err != nil {
			return err
		}

		var witness metav1.PartialObjectMetadata
		err = proc.Wait(ctx, "the object written beforehand", time.Minute, func() error {
			return l.Get(ctx, "/api/v1/namespaces/default/configmaps/"+name, &witness)
		})
		if err != nil || string(witness.UID) != strings.TrimSpace(written) {
			return cmp.Or(err, errors.New("the object written beforehand was replaced"))
		}
		if after, err := l.CheckEtcd(); err != nil || after != cluster {
			return cmp.Or(err, fmt.Errorf("etcd is cluster %s, and was %s", after, cluster))
		}
		if err := nodesAsListed(ctx, l); err != nil {
			return err
		}
		_, err = l.Preview(ctx, "--expect-no-changes")
		return err
	}
}

// nodesAsListed requires exactly the stack's VMs and Nodes, at its version and not cordoned.
func nodesAsListed(ctx context.Context, l *harness.Lab) error {
	var want, wantNodes, vms []string
	for _, n := range l.Settings.Nodes() {
		wantNodes = append(wantNodes, n.Name+","+l.Settings.Versions.K3s+",")
	}
	for _, n := range l.Settings.VMs() {
		want = append(want, n.Name)
	}
	for _, guest := range l.Proxmox.Guests() {
		vms = append(vms, guest.Name())
	}
	nodes, err := l.Kubectl(ctx, "get", "nodes", "-o", `jsonpath={range .items[*]}{.metadata.name},{.status.nodeInfo.kubeletVersion},{.spec.unschedulable} {end}`)
	same := func(a, b []string) bool {
		return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
	}
	if err == nil && (!same(vms, want) || !same(strings.Fields(nodes), wantNodes)) {
		err = fmt.Errorf("the stack has %q, but the VMs are %q and the Nodes (name, version, cordon) are %s", wantNodes, vms, nodes)
	}
	return err
}

// apply is the whole of an ordinary operation: an edit, and pulumi up.
func apply(ctx context.Context, l *harness.Lab, edits ...string) error {
	if err := l.EditStack(edits...); err != nil {
		return err
	}
	_, err := l.Up(ctx)
	return err
}

// listing is the edit that makes nodes the whole of a list.
func listing(key string, nodes ...settings.Node) string {
	var entries []string
	for _, n := range nodes {
		entries = append(entries, fmt.Sprintf("{name: %s, address: %s, vmId: %d, host: %s, generation: %d}", n.Name, n.Address, n.VMID, n.Host, n.Generation))
	}
	return key + "=[" + strings.Join(entries, ", ") + "]"
}

// freshNode is a node that dayTwo does not start with. n is below 100.
func freshNode(role string, n int) settings.Node {
	return settings.Node{
		Name: fmt.Sprint(role, "-", n), Address: netip.AddrFrom4([4]byte{192, 168, 2, byte(100 + n)}), VMID: 300 + n, Generation: 1,
		Machine: settings.Machine{Host: fmt.Sprint("pve", 1+n%3)},
	}
}

// nextPatch is the k3s release after the stack's.
func nextPatch(l *harness.Lab) (string, error) { return k3s.Patch(l.Settings.Versions.K3s, 1) }

// tiersReady waits for the tiers, as after an outage.
func tiersReady(ctx context.Context, l *harness.Lab) error {
	return proc.Wait(ctx, "every tier", 3*time.Minute, func() error {
		_, err := l.CheckTiers(ctx)
		return err
	})
}

// steps runs each in order, up to the first that fails.
func steps(all ...func() error) error {
	for _, step := range all {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
