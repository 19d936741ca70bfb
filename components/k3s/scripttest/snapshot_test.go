package scripttest

import (
	"errors"
	"strings"
	"testing"
)

func TestAFailedSnapshotQuotesItsCauseAndNoWarning(t *testing.T) {
	c := newCluster(t)
	c.write("/var/lib/rancher/k3s/server/db/etcd/member/wal/0.wal", "")
	c.intercept = func(command string) error {
		if strings.HasPrefix(command, "k3s etcd-snapshot save") {
			return errors.New(strings.Repeat("Unknown flag --token found in config.yaml, skipping\n", 20) + "connection refused")
		}
		return nil
	}
	c.run("snapshot.sh", vars{"NAME": "before"}).fails(t, "journalctl -u k3s. connection refused")
}
