package machine

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestARepeatedFirstBootAddsKeysAndRenewsTheHostKeyUnlessToldNotTo(t *testing.T) {
	m := &Machine{config: Config{Name: "a", User: "u"}, disk: t.TempDir()}
	authorized := m.Path("home/u/.ssh/authorized_keys")
	require.NoError(t, writeFile(authorized, []byte("new\n"), 0o644))
	require.NoError(t, m.NewHostKey())
	renews := func() bool {
		before, _ := m.HostKey()
		require.NoError(t, m.RepeatFirstBoot([]string{"revoked"}))
		after, _ := m.HostKey()
		return before != after
	}

	require.True(t, renews())
	require.NoError(t, writeFile(m.Path("etc/cloud/cloud.cfg.d/99.cfg"), []byte("ssh_deletekeys: false\n"), 0o644))
	require.False(t, renews())
	keys, err := os.ReadFile(authorized)
	require.NoError(t, err)
	require.Equal(t, "new\nrevoked\n", string(keys))
}
