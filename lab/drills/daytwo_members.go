//go:build linux

package drills

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"coldstart/internal/settings"
	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{Name: "scale", Setup: dayTwo, Run: intact(scale),
		Claim: "servers go from 3 to 5, to 3, to 1 and back to 3, a worker comes and goes, and reordering the list changes nothing"})
	register(Drill{Name: "remove-dead-server", Setup: dayTwo, Run: intact(removeDeadServer),
		Claim: "a dead server leaves etcd and a new one joins, in one update"})
	register(Drill{Name: "replace-founder", Setup: dayTwo, Run: intact(replaceFounder),
		Claim: "the founder, then a worker, are rebuilt blank and rejoin; nothing in Kubernetes is replaced, and the founder's named snapshot is kept"})
	register(Drill{Name: "founder-partitioned", Setup: dayTwo, Run: intact(founderPartitioned),
		Claim: "a blank founder that cannot see its peers refuses to found, and joins once it can"})
}

func byName(a, b settings.Node) int { return strings.Compare(a.Name, b.Name) }

func serversByName(l *harness.Lab) []settings.Node {
	return slices.SortedFunc(slices.Values(l.Settings.Servers), byName)
}

func removing(nodes ...settings.Node) string {
	var names []string
	for _, n := range nodes {
		names = append(names, n.Name)
	}
	return "remove=[" + strings.Join(names, ", ") + "]"
}

// reaches is a step that applies the edits, and requires that etcd, the Nodes, the VMs and the replicas match the stack.
func reaches(ctx context.Context, l *harness.Lab, edits ...string) func() error {
	return func() error {
		if err := apply(ctx, l, edits...); err != nil {
			return err
		}
		_, err := l.CheckEtcd()
		return errors.Join(err, nodesAsListed(ctx, l), volumesHaveReplicas(ctx, l))
	}
}

func scale(ctx context.Context, l *harness.Lab) error {
	three, workers := slices.Clone(l.Settings.Servers), slices.Clone(l.Settings.Workers)
	extra, extraWorker := []settings.Node{freshNode("server", 4), freshNode("server", 5)}, freshNode("worker", 6)
	return steps(
		func() error { return l.EditStack(listing("servers", three[2], three[0], three[1])) },
		func() error {
			_, err := l.Preview(ctx, "--expect-no-changes")
			return err
		},
		reaches(ctx, l, listing("servers", slices.Concat(three, extra)...), listing("workers", append(slices.Clone(workers), extraWorker)...)),
		reaches(ctx, l, listing("servers", three[1], three[2], three[0]), listing("workers", workers...), removing(extra[0], extra[1], extraWorker)),
		coldstart(ctx, l, "snapshot", "save", "--name", "removed"), // on the first in the list, which leaves next
		reaches(ctx, l, listing("servers", three[0]), removing(three[1:]...)),
		keepsSnapshot(ctx, l, "removed"),
		reaches(ctx, l, listing("servers", three...), "remove="),
	)
}

// volumesHaveReplicas requires every Longhorn volume to have a healthy replica on a node of the stack.
func volumesHaveReplicas(ctx context.Context, l *harness.Lab) error {
	var volumes struct {
		Items []struct{ Metadata struct{ Name string } }
	}
	var replicas struct {
		Items []struct {
			Spec struct{ VolumeName, NodeID, HealthyAt, FailedAt string }
		}
	}
	const longhorn = "/apis/longhorn.io/v1beta2/namespaces/longhorn-system/"
	if err := errors.Join(l.Get(ctx, longhorn+"volumes", &volumes), l.Get(ctx, longhorn+"replicas", &replicas)); err != nil {
		return err
	}
	if len(volumes.Items) == 0 {
		return errors.New("there is no volume, so nothing shows that one would survive")
	}
	safe := map[string]bool{}
	for _, r := range replicas.Items {
		listed := slices.ContainsFunc(l.Settings.Nodes(), func(n settings.Node) bool { return n.Name == r.Spec.NodeID })
		safe[r.Spec.VolumeName] = safe[r.Spec.VolumeName] || listed && r.Spec.HealthyAt != "" && r.Spec.FailedAt == ""
	}
	for _, v := range volumes.Items {
		if !safe[v.Metadata.Name] {
			return fmt.Errorf("volume %s has no healthy replica left", v.Metadata.Name)
		}
	}
	return nil
}

func removeDeadServer(ctx context.Context, l *harness.Lab) error {
	servers := slices.Clone(l.Settings.Servers)
	dead := servers[2]
	servers[2] = freshNode("server", 7)
	return steps(
		func() error { return l.Kill(dead.Name) },
		func() error { return apply(ctx, l, listing("servers", servers...), removing(dead)) },
		func() error { return volumesHaveReplicas(ctx, l) },
	)
}

// The first server is the one that founded dayTwo's cluster, and no drill moves it.
func raiseFounder(l *harness.Lab) string {
	return fmt.Sprint("servers[0].generation=", l.Settings.Servers[0].Generation+1)
}

func replaceFounder(ctx context.Context, l *harness.Lab) error {
	const trace = "/var/lib/old-machine"
	before, err := fluxObjects(ctx, l)
	if err := errors.Join(err, moveVIP(ctx, l, l.Settings.Servers[0].Name), coldstart(ctx, l, "snapshot", "save", "--name", "founders")()); err != nil {
		return err
	}
	for name, edit := range map[string]string{
		l.Settings.Servers[0].Name: raiseFounder(l),
		l.Settings.Workers[0].Name: fmt.Sprint("workers[0].generation=", l.Settings.Workers[0].Generation+1),
	} {
		if _, err := l.Exec(name, "touch", trace); err != nil {
			return err
		}
		if err := keepsVIP(ctx, l, func() error { return apply(ctx, l, edit) }); err != nil {
			return err
		}
		if _, err := l.Exec(name, "test", "!", "-e", trace); err != nil {
			return fmt.Errorf("%s still has its old disk: %w", name, err)
		}
	}
	if after, err := fluxObjects(ctx, l); err != nil || after != before {
		return errors.Join(err, errors.New("an object in flux-system was replaced"))
	}
	return errors.Join(keepsSnapshot(ctx, l, "founders")(), volumesHaveReplicas(ctx, l))
}

func founderPartitioned(ctx context.Context, l *harness.Lab) error {
	founder := l.Settings.Servers[0].Name
	if err := l.EditStack(raiseFounder(l), "timeouts.join=45s"); err != nil {
		return err
	}
	cut := errors.New("the update never reached the new VM's first boot, so the network was not cut")
	output, err := l.Watch(ctx, func(line string) {
		if begins(line, "/"+founder+"/first-boot") {
			cut = l.Partition(founder)
		}
	}, "up", "--yes", "--skip-preview")
	return steps(
		func() error {
			return errors.Join(cut, harness.Refused(output, err)(founder+" has no data", "refuses to found a second one"))
		},
		func() error {
			_, err := l.Exec(founder, "test", "!", "-e", "/var/lib/rancher/k3s/server/db/etcd")
			return err
		},
		func() error { return l.Heal(founder) },
		func() error { return apply(ctx, l, "timeouts.join=") },
		func() error {
			return proc.Wait(ctx, "the replicas", time.Minute, func() error { return volumesHaveReplicas(ctx, l) })
		},
	)
}
