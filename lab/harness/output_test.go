package harness

import (
	"encoding/base64"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/lab/internal/machine"
)

func TestFindLeaksSeesEverySpelling(t *testing.T) {
	const token = "marker-0123456789abcdef"
	key, _, err := machine.NewKey()
	require.NoError(t, err)
	search := func(text string) error {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "log"), []byte(text), 0o600))
		return findLeaks(map[string]string{token: "the token", key: "the key"}, dir)
	}
	require.NoError(t, search("marker-0 [secret] -----BEGIN OPENSSH PRIVATE KEY-----"))
	require.ErrorContains(t, search(strconv.Quote(key)), "the key appears in")
	require.ErrorContains(t, search("token: "+token), "the token appears in")
	for _, prefix := range []string{"", "a", "ab"} {
		require.ErrorContains(t, search(base64.StdEncoding.EncodeToString([]byte(prefix+token+"\n"))), "the token")
	}
}

func TestRefusedReadsOnlyTheDiagnostics(t *testing.T) {
	failed := errors.New(diagnostics("creating vm\nDiagnostics:\nin use\nOutputs:\nvip"))
	require.NoError(t, Refused(failed, "in use"))
	require.ErrorContains(t, Refused(failed, "creating vm"), "does not say")
	require.ErrorContains(t, Refused(failed, "vip"), "does not say")
	require.ErrorContains(t, Refused(nil, "in use"), "should have been refused")
}

func TestOneLabAtATimeWritesToAFolder(t *testing.T) {
	out := t.TempDir()
	release, err := claim(out)
	require.NoError(t, err)
	defer release()
	_, err = claim(out)
	require.ErrorContains(t, err, "another lab")
}

func TestALabStartsOnlyInTheSandbox(t *testing.T) {
	_, _, err := ParseOptions([]string{"{}"})
	require.ErrorContains(t, err, "outside the lab's sandbox")
}
