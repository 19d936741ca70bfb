package recovery

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"coldstart/components/shell"

	"github.com/stretchr/testify/require"
)

func TestSaveTrustsOnlyASnapshotThatK3sWrote(t *testing.T) {
	const (
		help  = `[[ $3 != --help ]] || { echo "--s3-retention value, --etcd-s3-retention value"; exit; };`
		warn  = `echo 'time="x" level=warning msg="Unknown flag --token found in config.yaml, skipping"' >&2;`
		local = `[[ $* == *--etcd-s3=false* ]] ||`
		write = `echo data >"$FOLDER/keep-a-2";`
		saved = `echo 'time="x" level=info msg="Snapshot keep-a-2 saved."' >&2;`
	)
	for name, c := range map[string]struct{ k3s, want string }{
		"saved and uploaded, with no pruning":  {help + `[[ $* == *--etcd-s3-retention=0* ]] || exit 1;` + write + saved + saved, "keep-a-2\n"},
		"a release without the retention flag": {`[[ $3 != --help ]] || exit 0; [[ $* != *retention* ]] || exit 1;` + write + saved, "keep-a-2\n"},
		"a failure that exits 0":               {help, ""},
		"an empty file":                        {help + `: >"$FOLDER/keep-a-2";` + saved, ""},
		"a failure that exits 1":               {help + warn + "exit 1", ""},
		"a bucket that is down":                {help + warn + local + `{ echo "no S3 client"; exit 1; };` + write + saved, "keep-a-2\nno S3 client\n"},
		"a bucket that hangs":                  {help + warn + local + " exit 124;" + write + saved, "keep-a-2\nit gave no answer within 60s\n"},
	} {
		t.Run(name, func(t *testing.T) {
			bin, folder := t.TempDir(), t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(bin, "k3s"), []byte("#!/usr/bin/env bash\n[[ $1 != kubectl ]] || exit 0\n"+c.k3s+"\n"), 0o755))
			require.NoError(t, os.WriteFile(filepath.Join(folder, "keep-a-1"), []byte("an older snapshot"), 0o600))
			program, err := shell.Program(saveScript, map[string]string{"NAME": "keep", "FOLDER": folder, "TIMEOUT": "60"})
			require.NoError(t, err)

			var stderr strings.Builder
			bash := exec.Command("bash", "-s")
			bash.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "FOLDER="+folder)
			bash.Stdin, bash.Stderr = strings.NewReader(program), &stderr
			stdout, err := bash.Output()
			require.Equal(t, c.want, string(stdout), stderr.String())
			require.NotContains(t, stderr.String(), "Unknown flag")
			if c.want == "" {
				require.Error(t, err)
				require.Contains(t, stderr.String(), "k3s took no snapshot")
			}
		})
	}
}
