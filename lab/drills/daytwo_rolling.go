//go:build linux

package drills

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"coldstart/lab/harness"
	"coldstart/lab/internal/k3s"
)

func init() {
	register(Drill{Name: "upgrade", Setup: dayTwo, Run: intact(upgrade), Upgrades: true,
		Claim: "a snapshot is taken, then servers restart one at a time, each after it has handed the VIP over"})
	register(Drill{Name: "upgrade-fails", Setup: dayTwo, Run: intact(upgradeFails),
		Claim: "a binary that fails on one server stops the roll; the others keep serving, and the corrected version finishes it"})
	register(Drill{Name: "resize", Setup: dayTwo, Run: intact(resize),
		Claim: "VMs take a new size and a new disk one at a time; a drain that is blocked stops the roll and names the pod"})
	register(Drill{Name: "renew-kubeconfig", Setup: dayTwo, Run: intact(renewKubeconfig),
		Claim: "a new client certificate replaces nothing in the cluster"})
}

func upgrade(ctx context.Context, l *harness.Lab) error {
	version, err := nextPatch(l)
	if err != nil {
		return err
	}
	if err := available(ctx, l, func() error { return apply(ctx, l, "versions.k3s="+version) }); err != nil {
		return err
	}
	want := "before-" + strings.TrimSuffix(version, "+k3s1")
	for _, server := range l.Settings.Servers {
		if saved, _ := l.Exec(server.Name, "ls", "/var/lib/rancher/k3s/server/db/snapshots"); strings.Contains(saved, want) {
			return nil
		}
	}
	return fmt.Errorf("no server has a snapshot called %s", want)
}

func upgradeFails(ctx context.Context, l *harness.Lab) error {
	good := l.Settings.Versions.K3s
	bad, err := nextPatch(l)
	if err != nil {
		return err
	}
	// Servers are rolled out in order of name, so this one is second.
	victim, last := serversByName(l)[1].Name, serversByName(l)[2].Name
	l.ServeK3s(bad, brokenOn(victim, bad))
	return available(ctx, l, func() error {
		return steps(
			func() error { return l.EditStack("versions.k3s="+bad, "timeouts.join=60s") },
			func() error { return harness.Refused(l.Up(ctx))("is not serving on "+victim, "this build is broken") },
			func() error {
				running, err := l.Exec(last, "/usr/local/bin/k3s", "--version")
				if err == nil && !strings.Contains(running, good) {
					err = fmt.Errorf("the roll went on to %s, which has %s", last, running)
				}
				return err
			},
			func() error {
				corrected, err := nextPatch(l)
				if err != nil {
					return err
				}
				return apply(ctx, l, "versions.k3s="+corrected, "timeouts.join=")
			},
		)
	})
}

// brokenOn is a release that passes every check made before a roll, and cannot serve on one node.
func brokenOn(node, version string) []byte {
	shebang, rest, _ := strings.Cut(string(k3s.Binary(version)), "\n")
	return fmt.Appendf(nil, "%s\nif [ \"$1\" = server ] && [ \"$(uname -n)\" = %s ]; then echo this build is broken >&2; exit 1; fi\n%s", shebang, node, rest)
}

// stubborn is a pod with no controller, which a drain refuses to delete.
const stubborn = `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"stubborn"},"spec":{"nodeName":"%s","terminationGracePeriodSeconds":0}}`

func resize(ctx context.Context, l *harness.Lab) error {
	first := serversByName(l)[0]
	memory := int(first.Memory) + 1024
	kubectl := func(args ...string) func() error {
		return func() error {
			_, err := l.Kubectl(ctx, args...)
			return err
		}
	}
	err := steps(
		kubectl("run", "stubborn", "-n", "default", "--image=stubborn:1", "--overrides", fmt.Sprintf(stubborn, first.Name)),
		func() error {
			return l.EditStack(fmt.Sprint("nodeDefaults.memory=", memory), "timeouts.drain=30s",
				"nodeDefaults.disks=[{name: data, size: 100GB}, {name: more, size: 10GB}]")
		},
		func() error { return harness.Refused(l.Up(ctx))(first.Name+" did not drain", "default/stubborn") },
		func() error { return nodesAsListed(ctx, l) },
		kubectl("delete", "pod", "stubborn", "-n", "default"),
		func() error { return available(ctx, l, func() error { return apply(ctx, l, "timeouts.drain=") }) },
	)
	if err != nil {
		return err
	}
	for _, n := range l.Settings.Nodes() {
		// A node reports the memory that it booted with, not what Proxmox holds as pending.
		capacity, errNode := l.Kubectl(ctx, "get", "node", n.Name, "-o", "jsonpath={.status.capacity.memory}")
		disks, errDisks := l.Kubectl(ctx, "get", "nodes.longhorn.io", n.Name, "-n", "longhorn-system", "-o", "jsonpath={.spec.disks}")
		_, errMount := l.Exec(n.Name, "mountpoint", "/var/mnt/more")
		if err := errors.Join(errNode, errDisks, errMount); err != nil {
			return err
		}
		if got, err := resource.ParseQuantity(strings.TrimSpace(capacity)); err != nil || got.Value() != int64(memory)<<20 || !strings.Contains(disks, "/var/mnt/more") {
			return fmt.Errorf("%s has %s of memory and the disks %s", n.Name, capacity, disks)
		}
	}
	return nil
}

func renewKubeconfig(ctx context.Context, l *harness.Lab) error {
	look := func() (certificate, objects string, err error) {
		config, err := l.Config()
		if err != nil {
			return "", "", err
		}
		objects, err = fluxObjects(ctx, l)
		return string(config.CertData), objects, err
	}
	oldCertificate, oldObjects, err := look()
	if err != nil {
		return err
	}
	if err := apply(ctx, l, fmt.Sprint("api.kubeconfigGeneration=", l.Settings.API.KubeconfigGeneration+1)); err != nil {
		return err
	}
	if err := l.Connect(ctx); err != nil {
		return err
	}
	certificate, objects, err := look()
	if err == nil && (certificate == oldCertificate || objects != oldObjects) {
		err = errors.New("the certificate is the same, or an object was replaced")
	}
	return err
}

// fluxObjects lists the ids of what Pulumi made in the cluster.
func fluxObjects(ctx context.Context, l *harness.Lab) (string, error) {
	return l.Kubectl(ctx, "get", "-n", "flux-system", "kustomizations,gitrepositories,configmaps,secrets", "-o", "jsonpath={.items[*].metadata.uid}")
}
