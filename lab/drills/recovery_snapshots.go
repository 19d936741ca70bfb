//go:build linux

package drills

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"coldstart/internal/recovery"
	"coldstart/lab/harness"
	"coldstart/lab/internal/network"
	"coldstart/lab/internal/proc"
)

// soloLab is one server that takes a snapshot every minute and keeps one. Its drills move the versions on.
var soloLab = &Setup{Stack: "prod", Converged: true, Tools: []string{harness.S3Tool}, Set: with(lean,
	"servers=[{name: solo, address: 192.168.2.10, vmId: 210}]",
	fmt.Sprintf(`etcd={snapshotSchedule: "* * * * *", snapshotRetention: 1, s3: {endpoint: %q, bucket: %s}}`, harness.S3Endpoint, harness.S3Bucket),
	"timeouts={join: 3m, network: 4m, tier: 5m}",
)}

func init() {
	register(Drill{Name: "snapshot-fails", Setup: soloLab, Run: snapshotFails,
		Claim: "with the bucket down, a snapshot stays on the server; with no room for one, snapshot save fails and an upgrade touches no server; " +
			"retention deletes only scheduled snapshots"})
}

const snapshotFolder = "/var/lib/rancher/k3s/server/db/snapshots"

// fillFolder moves the folder in $0, with its files, to a file system that has no room left.
const fillFolder = `cp -a "$0" /var/tmp/kept && /usr/bin/mount -t tmpfs -o "size=$(($(du -sk /var/tmp/kept | cut -f1) + 512))k" full "$0" &&
cp -a /var/tmp/kept/. "$0" && ! cat /dev/zero >"$0/.filler"`

func snapshotFails(ctx context.Context, l *harness.Lab) error {
	server := l.Settings.Servers[0].Name
	onServer := func(args ...string) func() error {
		return func() error { _, err := l.Exec(server, args...); return err }
	}
	var saved []string
	save := func() error {
		time.Sleep(time.Second) // names differ by the second
		name, err := saveSnapshot(ctx, l)
		saved = append(saved, name)
		return err
	}
	next, err := nextPatch(l)
	if err != nil {
		return err
	}
	return steps(
		save, save,
		onServer("ip", "route", "add", "unreachable", network.Services.String()),
		refusedWith(coldstart(ctx, l, "snapshot", "save", "--name", "offline"), "is on "+server+" but not in the bucket", "failed to initialize S3 client"),
		onServer("ip", "route", "del", "unreachable", network.Services.String()),
		keepsSnapshot(ctx, l, "offline"),
		onServer("sh", "-c", fillFolder, snapshotFolder),
		refusedWith(coldstart(ctx, l, "snapshot", "save"), "no server could take a snapshot", "free space"),
		func() error { return l.EditStack("versions.k3s=" + next) },
		func() error {
			return undisturbed(func(ctx context.Context, l *harness.Lab) error {
				return harness.Refused(l.Up(ctx))("cannot take an etcd snapshot")
			})(ctx, l)
		},
		onServer("grep", "-q", "Failed to take etcd snapshot", "/var/log/journal/k3s.service.log"),
		onServer("/usr/bin/umount", "--lazy", snapshotFolder),
		func() error { return apply(ctx, l) },
		func() error { return nodesAsListed(ctx, l) },
		func() error {
			release, _, _ := strings.Cut(next, "+")
			before, err := snapshotsNamed(ctx, l, "before-"+release)
			if err != nil || len(before) != 1 || before[0].Size == 0 {
				return cmp.Or(err, fmt.Errorf("the upgrade should have left one snapshot, and left %v", before))
			}
			return nil
		},
		func() error { return scheduledSnapshotExpires(ctx, l) },
		func() error {
			kept, err := snapshotsNamed(ctx, l, "on-demand")
			for _, name := range saved {
				if err == nil && !slices.ContainsFunc(kept, func(s recovery.Snapshot) bool { return s.Name == name && len(s.Places) == 2 }) {
					err = fmt.Errorf("%s is no longer both on the server and in the bucket: %v", name, kept)
				}
			}
			return err
		},
		func() error { return fluxRecovers(ctx, l) },
	)
}

func snapshotsNamed(ctx context.Context, l *harness.Lab, prefix string) ([]recovery.Snapshot, error) {
	var list struct{ Snapshots []recovery.Snapshot }
	text, err := l.Coldstart(ctx, "snapshot", "list", "--json", "--stack", l.Stack)
	err = cmp.Or(err, json.Unmarshal([]byte(text), &list))
	return slices.DeleteFunc(list.Snapshots, func(s recovery.Snapshot) bool { return !strings.HasPrefix(s.Name, prefix) }), err
}

// keepsSnapshot is a step that downloads and verifies the one snapshot whose name starts with prefix.
func keepsSnapshot(ctx context.Context, l *harness.Lab, prefix string) func() error {
	return func() error {
		found, err := snapshotsNamed(ctx, l, prefix)
		if err != nil || len(found) != 1 {
			return cmp.Or(err, fmt.Errorf("there should be one snapshot called %s, and there are %v", prefix, found))
		}
		return coldstart(ctx, l, "snapshot", "get", found[0].Name, path.Join(os.TempDir(), found[0].Name))()
	}
}

// scheduledSnapshotExpires waits until retention has removed a scheduled snapshot, from the server and from the bucket.
func scheduledSnapshotExpires(ctx context.Context, l *harness.Lab) error {
	// The bucket has room for the snapshots of five servers. Others fill it, which spares the drill five minutes.
	const room = 5
	var oldest string
	err := proc.Wait(ctx, "a scheduled snapshot", 2*time.Minute, func() error {
		scheduled, err := snapshotsNamed(ctx, l, "etcd-snapshot")
		if len(scheduled) == 0 {
			return cmp.Or(err, errors.New("there is none"))
		}
		oldest = scheduled[0].Name
		return nil
	})
	bucket, s3Err := l.S3(ctx)
	err = cmp.Or(err, s3Err)
	for n := 0; n < room && err == nil; n++ {
		name := fmt.Sprintf("etcd-snapshot-other%d-%d", n, time.Now().Unix())
		err = bucket.Put(ctx, path.Join(l.Settings.SnapshotFolder(), name), strings.NewReader("a snapshot"))
	}
	if err != nil {
		return err
	}
	return proc.Wait(ctx, "retention", 3*time.Minute, func() error {
		scheduled, err := snapshotsNamed(ctx, l, "etcd-snapshot")
		if err == nil && len(scheduled) == room && !slices.ContainsFunc(scheduled, func(s recovery.Snapshot) bool { return s.Name == oldest }) {
			return nil
		}
		proc.Sleep(ctx, 10*time.Second)
		return errors.Join(err, fmt.Errorf("the scheduled snapshots are %v", scheduled))
	})
}
