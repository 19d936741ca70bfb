package harness

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"coldstart/internal/bucket"
	"coldstart/internal/settings"
	"coldstart/lab/cluster"
	"coldstart/lab/internal/network"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/sandbox"
)

const s3Bucket = "lab"

var s3Endpoint = "http://" + network.Services.String() + ":8333"

// WithS3 gives a lab the S3 server, if the stack keeps backups or snapshots in a bucket.
func (o *Options) WithS3() error {
	s, err := o.settings()
	if err != nil {
		return err
	}
	for key, used := range map[string]bool{"platform.backups": inBucket(s), "etcd.s3": s.Etcd.S3.Bucket != ""} {
		if used {
			o.S3, o.Set = true, append(o.Set, key+".endpoint="+s3Endpoint, key+".bucket="+s3Bucket, key+".ca=")
		}
	}
	return nil
}

func inBucket(s *settings.Settings) bool {
	return s.Platform.Backups.Enabled && !s.Platform.Backups.OnShare()
}

// startS3 starts rclone's S3 server on the router. It takes the given keys, by their access key, and no others.
func (l *Lab) startS3(ctx context.Context, keys map[string]string) error {
	const dir = sandbox.Root + "/s3"
	config := bucket.Config{Endpoint: s3Endpoint, Region: "us-east-1", Name: s3Bucket}
	// Its log is not among the lab's, which must hold no key.
	cmd := exec.Command(cluster.RcloneTool, "serve", "s3", dir, "--addr="+strings.TrimPrefix(s3Endpoint, "http://"), "--log-file="+dir+".log")
	for config.AccessKey, config.SecretKey = range keys {
		cmd.Args = append(cmd.Args, "--auth-key="+config.AccessKey+","+config.SecretKey)
	}
	cmd.SysProcAttr, l.Bucket = ownGroup(), bucket.Open(config)
	if err := cmp.Or(os.MkdirAll(filepath.Join(dir, s3Bucket), 0o700), l.LAN.Router.Do(cmd.Start)); err != nil {
		return err
	}
	return proc.Wait(ctx, "the S3 server", time.Minute, func() error { return l.Bucket.Put(ctx, "ready", strings.NewReader("yes")) })
}

// Share is the folder that stands for the NFS share of the stack's backups.
func (l *Lab) Share() string {
	server, export := l.Settings.Platform.Backups.Share()
	return filepath.Join(sandbox.Exports, server, export)
}
