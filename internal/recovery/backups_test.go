package recovery

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/bucket"
)

// serveBucket answers S3's list and get on loopback.
func serveBucket(t *testing.T, objects map[string]string) *bucket.Bucket {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if prefix := r.URL.Query().Get("prefix"); prefix != "" {
			var folders []string
			for _, key := range slices.Sorted(maps.Keys(objects)) {
				if rest, inside := strings.CutPrefix(key, prefix); inside {
					folders = append(folders, "<CommonPrefixes><Prefix>"+prefix+strings.Split(rest, "/")[0]+"/</Prefix></CommonPrefixes>")
				}
			}
			_, _ = fmt.Fprintf(w, "<ListBucketResult>%s</ListBucketResult>", strings.Join(slices.Compact(folders), ""))
		} else if object, ok := objects[strings.TrimPrefix(r.URL.Path, "/b/")]; ok {
			_, _ = w.Write([]byte(object))
		} else {
			http.Error(w, "<Error><Code>NoSuchKey</Code></Error>", http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	return bucket.Open(bucket.Config{Endpoint: server.URL, Region: "test", Name: "b", AccessKey: "a", SecretKey: "s"})
}

func backupObject(phase string, day int) string {
	return fmt.Sprintf(`{"status": {"phase": %q, "startTimestamp": "2030-01-%02dT03:00:00Z"}}`, phase, day)
}

func TestChoosingABackup(t *testing.T) {
	objects := map[string]string{
		"v/old/backups/b-first/velero-backup.json":  backupObject(completed, 1),
		"v/old/backups/a-second/velero-backup.json": backupObject(completed, 2),
		"v/old/backups/partial/velero-backup.json":  backupObject("PartiallyFailed", 3),
		"v/old/backups/failed/velero-backup.json":   backupObject("Failed", 4),
		"v/old/backups/uploading/uploading-logs.gz": "",
	}
	choose := func(name string) (Backup, error) {
		backups, err := listBackups(t.Context(), serveBucket(t, objects), "v", "new")
		require.NoError(t, err)
		return backups.choose(name)
	}
	for name, want := range map[string]string{"": "a-second", "b-first": "b-first", "partial": "partial"} {
		got, err := choose(name)
		require.NoError(t, err)
		assert.Equal(t, want, got.Name)
		assert.False(t, got.Own)
	}
	for name, want := range map[string]string{"failed": "is Failed", "uploading": `no backup "uploading"`} {
		_, err := choose(name)
		assert.ErrorContains(t, err, want)
	}

	objects["v/new/backups/of-empty-volumes/velero-backup.json"] = backupObject(completed, 5)
	_, err := choose("")
	assert.ErrorContains(t, err, "more than one cluster")
	own, err := choose("of-empty-volumes")
	require.NoError(t, err)
	assert.True(t, own.Own)
}

func TestOnlyClaimsThatTheBackupHoldsAreReplaced(t *testing.T) {
	var list bytes.Buffer
	packed := gzip.NewWriter(&list)
	_, err := packed.Write([]byte(`{"v1/PersistentVolumeClaim": ["wiki/data", "wiki-db/data", "keycloak/keycloak-db-1"], "v1/Pod": ["other/pod"]}`))
	require.NoError(t, err)
	require.NoError(t, packed.Close())
	backups := &Backups{bucket: serveBucket(t, map[string]string{"v/c/backups/n/n-resource-list.json.gz": list.String()})}
	backup := Backup{Name: "n", Folder: "v/c"}

	all, err := backups.claims(t.Context(), backup, nil)
	require.NoError(t, err)
	assert.Equal(t, []string{"keycloak/keycloak-db-1", "wiki-db/data", "wiki/data"}, all)
	one, err := backups.claims(t.Context(), backup, []string{"wiki"})
	require.NoError(t, err)
	assert.Equal(t, []string{"wiki/data"}, one)
	_, err = backups.claims(t.Context(), backup, []string{"other"})
	assert.EqualError(t, err, `backup n holds no volume of "other", only of keycloak, wiki, wiki-db`)
}
