package k3s

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"coldstart/internal/bucket"
)

func TestRetentionCountsByPrefixAcrossServers(t *testing.T) {
	var all []bucket.Entry
	for i, name := range []string{"etcd-snapshot-b-1", "on-demand-a-2", "etcd-snapshot-a-3", "etcd-a-4", "etcd-snapshot-b-5"} {
		all = append(all, bucket.Entry{Name: name, Modified: time.Unix(int64(i), 0)})
	}
	require.Equal(t, all[:1], expired(all, "etcd-snapshot", 2))
	require.Equal(t, []bucket.Entry{all[0], all[2]}, expired(all, "etcd", 2))
	require.Empty(t, expired(all, "etcd", 0))
	require.Empty(t, expired(all, "on-demand", 5))
}

func TestTheBucketsRetentionDefaultsToTheLocalOne(t *testing.T) {
	request, err := Config{"etcd-snapshot-retention": {"7"}}.snapshotRequest("p")
	require.NoError(t, err)
	require.Equal(t, snapshotRequest{"p", 7, 7}, request)

	request, err = Config{"etcd-snapshot-retention": {"0"}, "etcd-s3-retention": {"28"}}.snapshotRequest("p")
	require.NoError(t, err)
	require.Equal(t, snapshotRequest{"p", 0, 28}, request)
}

func TestASaveWarnsOfEachValueThatOnlyAServerTakes(t *testing.T) {
	const warning = "Unknown flag --tls-san found in config.yaml, skipping\n"
	config := Config{"tls-san": {"a", "b"}, "node-name": {"a"}, "etcd-s3-bucket": {"b"}, "etcd-snapshot-retention": {"7"}}
	require.Equal(t, []string{warning, warning}, config.saveWarnings())
}
