package run_test

import (
	"context"
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/observe/observetest"
	"coldstart/internal/run"
)

func TestAFailureGivesTheProgramsWordsButNoArgumentOrInput(t *testing.T) {
	observetest.Command(t, "git", `echo partial; echo "error: no such repository" >&2; exit 1`)
	out, err := run.Command{Program: "git", Stdin: "hunter2"}.Output(t.Context(), "clone", "https://me:hunter2@git.test")
	assert.EqualError(t, err, "`git clone` failed: no such repository")
	assert.Equal(t, "partial\n", string(out))
}

func TestAMissingProgramAndAnEndedContextAreNamed(t *testing.T) {
	observetest.Command(t, "git", "true")
	late := errors.New("too late")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(late)
	_, err := run.Git(ctx, "", "status")
	require.ErrorIs(t, err, late)

	t.Setenv("PATH", t.TempDir())
	err = run.Pulumi{}.Up(t.Context(), nil)
	require.ErrorIs(t, err, exec.ErrNotFound)
	assert.ErrorContains(t, err, "install pulumi")
}

func TestOutputThatIsNotJSONIsNotQuoted(t *testing.T) {
	observetest.Command(t, "pulumi", `echo '{"a": hunter2}'`)
	assert.EqualError(t, run.Pulumi{}.JSON(t.Context(), &struct{}{}, "config"), "`pulumi config --json` did not print JSON")
}

func TestARefreshNeverReadsEverything(t *testing.T) {
	observetest.Command(t, "pulumi", `echo "$*"`)
	var ran strings.Builder
	require.NoError(t, run.Pulumi{Stack: "lab"}.Refresh(t.Context(), &ran, nil))
	assert.Empty(t, ran.String())
	require.NoError(t, run.Pulumi{Stack: "lab"}.Refresh(t.Context(), &ran, []string{"a", "b"}))
	assert.Contains(t, ran.String(), "refresh --target a --target b --yes")
}

func TestOnlyAPreviewSkipsCheckpoints(t *testing.T) {
	observetest.Command(t, "pulumi", `printf %s "${PULUMI_SKIP_CHECKPOINTS:-}"`)
	pulumi := run.Pulumi{Env: make([]string, 0, 8)}
	out, err := pulumi.Preview(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "true", string(out))
	var ran strings.Builder
	require.NoError(t, pulumi.Up(t.Context(), &ran))
	assert.Empty(t, ran.String())
}

func TestARefreshDoesNotHideAFailedUp(t *testing.T) {
	observetest.Command(t, "pulumi", `echo '[{"kind": "refresh", "result": "succeeded"},
		{"kind": "update", "result": "failed", "startTime": "2030-01-01T00:00:00.000Z"}, {"kind": "update", "result": "succeeded"}]'`)
	last, err := run.Pulumi{}.LastUp(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "failed", last.Result)
	assert.Equal(t, 2030, last.StartTime.Year())
}
