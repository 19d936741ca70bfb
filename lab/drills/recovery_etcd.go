//go:build linux

package drills

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"coldstart/lab/harness"
)

func init() {
	for _, d := range []Drill{
		{Name: "restore", Run: rewound(restoreOntoNewVMs), Claim: "a downloaded snapshot is restored onto new VMs and one old, no container outlives it, and the next preview has no changes"},
		{Name: "restore-in-place", Run: restoreInPlace, Claim: "a running cluster goes back to a snapshot, and Flux's keys and source come forward again"},
		{Name: "restore-refused", Run: undisturbed(restoreRefused), Claim: "a truncated snapshot, or one of another token, is refused with nothing stopped or changed"},
		{Name: "lose-two-servers", Run: rewound(loseTwoServers), Claim: "a protected stack recovers from the loss of two servers, with the git server down"},
		{Name: "lose-all-servers", Run: rewound(loseAllServers), Claim: "a protected stack recovers from S3 after losing every server and a Proxmox host, with the git server down"},
	} {
		d.Setup = recoveryLab
		register(d)
	}
}

func serverNames(l *harness.Lab) []string { return nodeNames(l)[:len(l.Settings.Servers)] }

// restoreOntoNewVMs spares the second server, whose containers are running when the restore begins.
func restoreOntoNewVMs(ctx context.Context, l *harness.Lab, snapshot string) error {
	file := filepath.Join(os.TempDir(), snapshot)
	return steps(
		coldstart(ctx, l, "snapshot", "get", snapshot, file),
		func() error { return l.Erase(slices.Delete(nodeNames(l), 1, 2)...) },
		coldstart(ctx, l, "restore", "etcd", file, "--yes"),
	)
}

// restoreInPlace restores a snapshot in which Pulumi's own objects are as an earlier update might have left them.
func restoreInPlace(ctx context.Context, l *harness.Lab) error {
	const objects = "secret/sops-age secret/flux-system gitrepository/flux-system"
	read := func() (string, error) {
		return l.Kubectl(ctx, append(strings.Fields("get -n flux-system "+objects), "-o", "jsonpath={.items[*].data} {.items[*].spec}")...)
	}
	want, err := read()
	return steps(
		func() error { return err },
		kubectlStep(ctx, l, "patch", "-n", "flux-system", "secret/sops-age", "--type=merge", "-p", `{"stringData":{"identity.agekey":"# an earlier key"}}`),
		kubectlStep(ctx, l, "patch", "-n", "flux-system", "gitrepository/flux-system", "--type=merge", "-p", `{"spec":{"interval":"7m"}}`),
		kubectlStep(ctx, l, "delete", "-n", "flux-system", "secret/flux-system"),
		func() error {
			return rewound(func(ctx context.Context, l *harness.Lab, snapshot string) error {
				return coldstart(ctx, l, "restore", "etcd", snapshot, "--yes")()
			})(ctx, l)
		},
		func() error {
			if got, err := read(); err != nil || got != want {
				return cmp.Or(err, errors.New(objects+" are not as the stack has them"))
			}
			return nil
		},
	)
}

func loseTwoServers(ctx context.Context, l *harness.Lab, snapshot string) error {
	servers := serverNames(l)
	restore := coldstart(ctx, l, "restore", "etcd", snapshot, "--yes")
	return withoutGit(l, func() error {
		return steps(
			func() error { return cmp.Or(l.Erase(servers[0]), l.Kill(servers[2])) },
			// A VM that is merely off could wake up with the old etcd.
			refusedWith(restore, "nothing was changed", servers[2]+" does not answer, and Proxmox has not said that its VM is gone"),
			func() error { return l.Erase(servers[2]) },
			restore,
		)
	})()
}

func loseAllServers(ctx context.Context, l *harness.Lab, _ string) error {
	servers := l.Settings.Servers
	restore := coldstart(ctx, l, "restore", "etcd", "latest", "--yes")
	return withoutGit(l, func() error {
		return steps(
			refusedWith(coldstart(ctx, l, "restore", "forget-host", servers[1].Host, "--yes"), "so its VM is not lost"),
			func() error {
				return cmp.Or(l.Proxmox.LoseHost(servers[1].Host), l.Erase(servers[0].Name, servers[2].Name))
			},
			coldstart(ctx, l, "restore", "forget-host", servers[1].Host, "--yes"),
			func() error { return l.EditStack("servers[1].host=" + servers[2].Host) },
			restore,
		)
	})()
}

var bootstrapKeyPattern = regexp.MustCompile(`/bootstrap/[0-9a-f]{12}`)

func restoreRefused(ctx context.Context, l *harness.Lab) error {
	name, err := saveSnapshot(ctx, l)
	if err != nil {
		return err
	}
	s3, err := l.S3(ctx)
	if err != nil {
		return err
	}
	var whole bytes.Buffer
	folder := l.Settings.SnapshotFolder() + "/"
	if err := s3.Get(ctx, folder+name, &whole); err != nil {
		return err
	}
	// Another cluster's snapshot differs in this key, and has a good checksum.
	foreign := bootstrapKeyPattern.ReplaceAll(whole.Bytes()[:whole.Len()-sha256.Size], []byte("/bootstrap/000000000000"))
	sum := sha256.Sum256(foreign)

	state, stateErr := stateOf(ctx, l)
	file, fileErr := l.ReadStack()
	restore := func(name string) func() error { return coldstart(ctx, l, "restore", "etcd", name, "--yes") }
	return steps(
		func() error {
			return errors.Join(stateErr, fileErr,
				s3.Put(ctx, folder+"truncated-1000000000", bytes.NewReader(whole.Bytes()[:whole.Len()/2])),
				s3.Put(ctx, folder+"foreign-1000000000", bytes.NewReader(append(foreign, sum[:]...))))
		},
		refusedWith(restore("truncated-1000000000"), "nothing was changed", "is truncated or damaged"),
		refusedWith(restore("foreign-1000000000"), "nothing was changed", "another server token"),
		refusedWith(coldstart(ctx, l, "restore", "etcd", name), "not confirmed"),
		func() error {
			stateAfter, stateErr := stateOf(ctx, l)
			fileAfter, fileErr := l.ReadStack()
			if err := cmp.Or(stateErr, fileErr); err != nil || !slices.Equal(state, stateAfter) || !bytes.Equal(file, fileAfter) {
				return cmp.Or(err, fmt.Errorf("a refused restore changed the state or %s's file", l.Stack))
			}
			l.Progress.Notef("the snapshot is %.1f MiB", float64(whole.Len())/(1<<20))
			return nil
		},
	)
}
