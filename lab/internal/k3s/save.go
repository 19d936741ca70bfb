package k3s

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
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

// saveFlag matches the keys that `k3s etcd-snapshot` takes. A server's configuration has many more.
var saveFlag = regexp.MustCompile(`^(name|node-name|data-dir|debug|log|etcd-s3.*|etcd-snapshot-(dir|compress|retention))$`)

// saveWarnings are what `k3s etcd-snapshot` says at every call: a line for each value of every other key.
func (c Config) saveWarnings() (warnings []string) {
	for _, key := range slices.Sorted(maps.Keys(c)) {
		if !saveFlag.MatchString(key) {
			warnings = append(warnings, slices.Repeat([]string{"Unknown flag --" + key + " found in config.yaml, skipping\n"}, len(c[key]))...)
		}
	}
	return warnings
}

// saveOnDemand is `k3s etcd-snapshot save`. Like a k3s that has no client for the bucket yet, it saves nothing
// while the bucket does not answer. Any later failure is logged by the server, and the command succeeds.
func saveOnDemand(ctx context.Context, n *node) error {
	if n.config.on("help") {
		fmt.Println(saveUsage)
		return nil
	}
	for _, warning := range n.config.saveWarnings() {
		logrus("warning", warning)
	}
	if !serverIsActive(ctx) {
		return errors.New("failed to get CA certs: dial tcp 127.0.0.1:6443: connect: connection refused")
	}
	if n.config.on("etcd-s3") {
		if _, err := n.bucket().List(ctx, n.config.text("etcd-s3-folder")); err != nil {
			return fmt.Errorf("see server log for details: failed to initialize S3 client: %w", err)
		}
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
		logrus("info", "Snapshot "+name+" saved.")
	}
	return nil
}

// scheduleSnapshots saves on the configured schedule for as long as k3s runs.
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
	return nil
}

// save returns the snapshot's name once for each place that took it. It only logs failures.
func (n *node) save(ctx context.Context, request snapshotRequest) (created []string) {
	dir := serverDir + "/db/snapshots"
	name := fmt.Sprintf("%s-%s-%d", request.prefix, n.name, time.Now().Unix())
	file := filepath.Join(dir, name)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	certs := tlsDir + "/etcd/"
	err := cmp.Or(os.MkdirAll(dir, 0o700), runProgram(ctx, "etcdctl", "--endpoints=https://127.0.0.1:2379", "--cacert="+certs+"server-ca.crt",
		"--cert="+certs+"client.crt", "--key="+certs+"client.key", "snapshot", "save", file))
	if err != nil {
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
	b, folder := n.bucket(), n.config.text("etcd-s3-folder")
	content, err := os.ReadFile(file)
	if err == nil {
		err = b.Put(ctx, path.Join(folder, name), bytes.NewReader(content))
	}
	if err != nil {
		log.Printf("Error received during snapshot upload to S3: %v", err)
	} else {
		created = append(created, name)
	}
	all, err := b.List(ctx, folder)
	for _, e := range expired(all, request.prefix, request.s3Retention) {
		err = errors.Join(err, b.Delete(ctx, path.Join(folder, e.Name)))
	}
	if err != nil {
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
