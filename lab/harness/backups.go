package harness

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"coldstart/internal/bucket"
	"coldstart/internal/settings"
	"coldstart/lab/internal/network"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/sandbox"
)

const (
	// s3Tool is the S3 server. A lab runs it if Options.Tools names it.
	s3Tool   = "weed"
	s3Bucket = "lab"
)

var s3Endpoint = "http://" + network.Services.String() + ":8333"

// WithS3 gives a lab the S3 server, if the stack keeps backups or snapshots in a bucket.
func (o *Options) WithS3() error {
	s, err := o.settings()
	if err != nil {
		return err
	}
	for key, used := range map[string]bool{"platform.backups": inBucket(s), "etcd.s3": s.Etcd.S3.Bucket != ""} {
		if used {
			o.Tools, o.Set = append(o.Tools, s3Tool), append(o.Set, key+".endpoint="+s3Endpoint, key+".bucket="+s3Bucket, key+".ca=")
		}
	}
	return nil
}

func inBucket(s *settings.Settings) bool {
	return s.Platform.Backups.Enabled && !s.Platform.Backups.OnShare()
}

// startS3 starts SeaweedFS on the router. It takes the given keys, by their access key, and no others.
func (l *Lab) startS3(ctx context.Context, keys map[string]string) error {
	const dir = sandbox.Root + "/s3"
	config := bucket.Config{Endpoint: s3Endpoint, Region: "us-east-1", Name: s3Bucket}
	var credentials []string
	for config.AccessKey, config.SecretKey = range keys {
		credentials = append(credentials, fmt.Sprintf(`{"accessKey": %q, "secretKey": %q}`, config.AccessKey, config.SecretKey))
	}
	accounts := `{"identities": [{"name": "stack", "actions": ["Admin"], "credentials": [` + strings.Join(credentials, ", ") + `]}]}`
	if err := cmp.Or(os.MkdirAll(dir, 0o700), os.WriteFile(dir+"/s3.json", []byte(accounts), 0o600)); err != nil {
		return err
	}
	// Not among the lab's logs, which must hold no key.
	output, err := proc.OpenLog(dir + "/log")
	if err != nil {
		return err
	}
	defer output.Close()
	cmd := exec.Command(s3Tool, "server", "-dir="+dir, "-ip=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=256",
		"-volume.port=8081", "-volume.max=20", "-volume.minFreeSpace=0", "-s3", "-s3.config="+dir+"/s3.json", "-s3.port.iceberg=0", "-s3.ip.bind="+network.Services.String())
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = dir, output, output, ownGroup()
	l.S3 = sync.OnceValues(func() (*bucket.Bucket, error) {
		b := bucket.Open(config)
		// SeaweedFS makes a bucket at an administrator's first write.
		if err := proc.Wait(ctx, "SeaweedFS", 2*time.Minute, func() error { return b.Put(ctx, "ready", strings.NewReader("yes")) }); err != nil {
			text, _ := os.ReadFile(output.Name())
			return nil, fmt.Errorf("%w\n%s", err, proc.Tail(string(text), 10))
		}
		return b, nil
	})
	// It gets ready while the cluster is built.
	go l.S3() //nolint:errcheck // its next caller gets the error
	return l.LAN.Router.Do(cmd.Start)
}

// Share is the folder that stands for the NFS share of the stack's backups.
func (l *Lab) Share() string {
	server, export := l.Settings.Platform.Backups.Share()
	return filepath.Join(sandbox.Exports, server, export)
}
