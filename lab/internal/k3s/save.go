//go:build linux

package k3s

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"coldstart/internal/bucket"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/systemd"
)

const saveUsage = `k3s etcd-snapshot save [--name value] [--s3, --etcd-s3] [--s3-retention value, --etcd-s3-retention value]`

// snapshotRequest is one save. A retention below 1 prunes nothing.
type snapshotRequest struct {
	prefix                 string
	retention, s3Retention int
}

// snapshotRequest follows k3s: the bucket's retention is the local one, unless it is set.
func (c Config) snapshotRequest(prefix string) (snapshotRequest, error) {
	local := cmp.Or(c.text("etcd-snapshot-retention"), "5")
	retention, localErr := strconv.Atoi(local)
	s3Retention, s3Err := strconv.Atoi(cmp.Or(c.text("etcd-s3-retention"), local))
	return snapshotRequest{prefix, retention, s3Retention}, cmp.Or(localErr, s3Err)
}

// saveOnDemand is `k3s etcd-snapshot save`. As in k3s, a save that fails is logged by the
// server, and the command prints nothing and succeeds.
func saveOnDemand(ctx context.Context, n *node) error {
	if n.config.on("help") {
		fmt.Println(saveUsage)
		return nil
	}
	if exec.CommandContext(ctx, "systemctl", "is-active", "--quiet", "k3s").Run() != nil {
		return errors.New("failed to get CA certs: dial tcp 127.0.0.1:6443: connect: connection refused")
	}
	n.config["etcd-snapshot-retention"] = []string{"0"}
	request, err := n.config.snapshotRequest(cmp.Or(n.config.text("name"), "on-demand"))
	if err != nil {
		return err
	}
	journal, err := proc.OpenLog(filepath.Join(systemd.Journal, "k3s.service.log"))
	if err != nil {
		return err
	}
	defer journal.Close()
	log.SetOutput(journal)
	for _, name := range n.save(ctx, request) {
		fmt.Fprintf(os.Stderr, "time=%q level=info msg=\"Snapshot %s saved.\"\n", time.Now().Format(time.RFC3339), name)
	}
	return nil
}

// scheduleSnapshots saves on the configured schedule until ctx ends.
func (n *node) scheduleSnapshots(ctx context.Context) error {
	request, err := n.config.snapshotRequest("etcd-snapshot")
	if err != nil {
		return err
	}
	schedule := cron.New()
	if _, err := schedule.AddFunc(cmp.Or(n.config.text("etcd-snapshot-schedule-cron"), "0 */12 * * *"), func() { n.save(ctx, request) }); err != nil {
		log.Printf("No snapshots are scheduled: %v", err) // k3s runs on, too
	}
	schedule.Start()
	context.AfterFunc(ctx, func() { schedule.Stop() })
	return nil
}

// save returns the snapshot's name once for each place that took it. It only logs failures.
func (n *node) save(ctx context.Context, request snapshotRequest) (created []string) {
	dir := cmp.Or(n.config.text("etcd-snapshot-dir"), serverDir+"/db/snapshots")
	name := fmt.Sprintf("%s-%s-%d", request.prefix, n.name, time.Now().Unix())
	file := filepath.Join(dir, name)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	certs := tlsDir + "/etcd/"
	mkdirErr := os.MkdirAll(dir, 0o700)
	_, err := proc.Output(exec.CommandContext(ctx, program("etcdctl"), "--endpoints=https://127.0.0.1:2379", "--cacert="+certs+"server-ca.crt",
		"--cert="+certs+"client.crt", "--key="+certs+"client.key", "snapshot", "save", file))
	if err = cmp.Or(mkdirErr, err); err != nil {
		log.Printf("Failed to take etcd snapshot: %v", err)
		return nil
	}
	created = append(created, name)
	if err := pruneFolder(dir, request); err != nil {
		log.Printf("Failed to apply local snapshot retention policy: %v", err)
	}
	if !n.config.on("etcd-s3") {
		return created
	}
	if err := n.upload(ctx, file); err != nil {
		log.Printf("Error received during snapshot upload to S3: %v", err)
	} else {
		created = append(created, name)
	}
	if err := n.pruneBucket(ctx, request); err != nil {
		log.Printf("Failed to apply S3 snapshot retention policy: %v", err)
	}
	return created
}

// expired returns all but the newest of the snapshots with a prefix, whichever server took them.
func expired(all []bucket.Entry, prefix string, keep int) []bucket.Entry {
	matching := slices.DeleteFunc(slices.Clone(all), func(e bucket.Entry) bool { return keep < 1 || !strings.HasPrefix(e.Name, prefix) })
	slices.SortStableFunc(matching, func(a, b bucket.Entry) int { return a.Modified.Compare(b.Modified) })
	return matching[:max(0, len(matching)-max(0, keep))]
}

func pruneFolder(dir string, request snapshotRequest) error {
	files, err := os.ReadDir(dir)
	var all []bucket.Entry
	for _, file := range files {
		if info, gone := file.Info(); gone == nil {
			all = append(all, bucket.Entry{Name: file.Name(), Modified: info.ModTime()})
		}
	}
	for _, e := range expired(all, request.prefix, request.retention) {
		err = errors.Join(err, os.Remove(filepath.Join(dir, e.Name)))
	}
	return err
}

func (n *node) pruneBucket(ctx context.Context, request snapshotRequest) error {
	b, folder := n.bucket(), n.config.text("etcd-s3-folder")
	all, err := b.List(ctx, folder)
	for _, e := range expired(all, request.prefix, request.s3Retention) {
		err = errors.Join(err, b.Delete(ctx, path.Join(folder, e.Name)))
	}
	return err
}

func (n *node) upload(ctx context.Context, file string) error {
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	return n.bucket().Put(ctx, path.Join(n.config.text("etcd-s3-folder"), filepath.Base(file)), content)
}

func (n *node) bucket() *bucket.Bucket {
	scheme := "https://"
	if n.config.on("etcd-s3-insecure") {
		scheme = "http://"
	}
	return bucket.Open(bucket.Config{
		Endpoint: scheme + n.config.text("etcd-s3-endpoint"), Region: cmp.Or(n.config.text("etcd-s3-region"), "us-east-1"), Name: n.config.text("etcd-s3-bucket"),
		AccessKey: n.config.text("etcd-s3-access-key"), SecretKey: n.config.text("etcd-s3-secret-key"),
	})
}
