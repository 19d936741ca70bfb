package node

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"coldstart/components/shell"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestListedKeysComeAndGoAndNoOtherLineChanges(t *testing.T) {
	const others = "# mine\r\nfrom=\"10.0.0.1\" t FRIEND caf\xe9\nt A\nt OWN"
	for name, c := range map[string]struct{ before, keys, after string }{
		"added to a file with no last line break": {others, "t A\nt B", others + "\nt A ours\nt B ours\n"},
		"one revoked":                       {others + "\nt A ours\nt B ours\n", "t B", others + "\nt B ours\n"},
		"all revoked":                       {"t A ours\n" + others + "\nt OWN ours\n", "", others + "\n"},
		"the stack's own key, listed alone": {"t OWN ours\n", "", "t OWN\n"},
	} {
		t.Run(name, func(t *testing.T) {
			home := t.TempDir()
			path := filepath.Join(home, "kept-elsewhere")
			require.NoError(t, os.WriteFile(path, []byte(c.before), 0o600))
			require.NoError(t, os.Mkdir(filepath.Join(home, ".ssh"), 0o700))
			require.NoError(t, os.Symlink(path, filepath.Join(home, ".ssh", "authorized_keys")))
			program, err := shell.Program(`getent() { echo "ops:x:1:1::$PWD:/bin/sh"; }`+"\n"+file("keys.sh"),
				map[string]string{"NAME": "a", "OWNER": "ops", "KEYS": c.keys, "OWN": "t OWN", "MARK": "ours"})
			require.NoError(t, err)
			for range 2 {
				cmd := exec.CommandContext(t.Context(), "bash", "-s")
				cmd.Dir, cmd.Stdin = home, strings.NewReader(program)
				out, err := cmd.CombinedOutput()
				require.NoError(t, err, string(out))
				got, err := os.ReadFile(path)
				require.NoError(t, err)
				assert.Equal(t, c.after, string(got))
			}
			info, err := os.Stat(path)
			require.NoError(t, err)
			assert.Equal(t, os.FileMode(0o600), info.Mode())
		})
	}
}
