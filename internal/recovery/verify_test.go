package recovery

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const snapshotToken = "tok"

// realSnapshot was saved by etcdctl, from an etcd that held k3s's bootstrap key for snapshotToken.
func realSnapshot(t *testing.T) []byte {
	t.Helper()
	packed, err := os.ReadFile("testdata/snapshot.gz")
	require.NoError(t, err)
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	snapshot, err := io.ReadAll(unpacked)
	require.NoError(t, err)
	return snapshot
}

func verifyBytes(snapshot []byte, token string) (string, error) {
	return Verify(bytes.NewReader(snapshot), int64(len(snapshot)), token)
}

func TestAWholeSnapshotPassesWithItsTokenAlone(t *testing.T) {
	snapshot := realSnapshot(t)
	sum, err := verifyBytes(snapshot, snapshotToken)
	require.NoError(t, err)
	assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256(snapshot)), sum)

	_, err = verifyBytes(snapshot, "another")
	assert.ErrorIs(t, err, ErrOtherToken)
	_, err = verifyBytes([]byte("PK\x03\x04 a zip file, and long enough to have a checksum at its end"), snapshotToken)
	assert.ErrorIs(t, err, ErrNotSnapshot)
}

func TestAnyTruncationOrChangedBitIsRefused(t *testing.T) {
	snapshot, random := realSnapshot(t), rand.New(rand.NewPCG(7, 7))
	lengths := []int{0, 1, 20, 47, 48, len(snapshot) - sha256.Size, len(snapshot) - 1}
	for range 200 {
		lengths = append(lengths, random.IntN(len(snapshot)))
	}
	for _, length := range lengths {
		_, err := verifyBytes(snapshot[:length], snapshotToken)
		require.ErrorIs(t, err, ErrDamaged, "cut to %d bytes", length)

		changed := bytes.Clone(snapshot)
		changed[length] ^= 1 << random.IntN(8)
		_, err = verifyBytes(changed, snapshotToken)
		require.Error(t, err, "byte %d changed", length)
	}
}

func TestTheKeyIsFoundHoweverTheStreamIsCut(t *testing.T) {
	text := []byte("....." + bootstrapKey(snapshotToken) + ".....")
	for size := 1; size <= len(text); size++ {
		f := &finder{want: []byte(bootstrapKey(snapshotToken))}
		for start := 0; start < len(text); start += size {
			_, _ = f.Write(text[start:min(start+size, len(text))])
		}
		require.True(t, f.found, "in writes of %d bytes", size)
	}
}
