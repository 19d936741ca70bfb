package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"coldstart/lab/harness"
	"coldstart/lab/internal/progress"
)

// testRole is the name under which this binary runs a test or a benchmark in the sandbox.
const testRole = "lab-test"

// launched are the options of the lab that this process is in. It is nil outside one.
var launched *harness.Options

// TestMain makes the test binary serve as the lab's own, in every role.
func TestMain(m *testing.M) {
	role := filepath.Base(os.Args[0])
	if roles[role] != nil {
		main()
		return
	}
	if o, flags, err := harness.ParseOptions(os.Args[1:]); role == testRole && err == nil {
		launched, os.Args = &o, append(os.Args[:1], flags...)
	}
	os.Exit(m.Run())
}

// inLab runs its caller again in a sandbox, and returns nil once that has ended. There, it returns a lab on which nothing is built yet.
func inLab(tb testing.TB, o harness.Options) *harness.Lab {
	if launched != nil {
		l, err := harness.Start(tb.Context(), *launched, progress.New(os.Stderr))
		require.NoError(tb, err)
		return l
	}
	cmd := &cobra.Command{}
	cmd.SetContext(tb.Context())
	host, err := prepare(cmd, &o, filepath.Join(".lab", "tests", tb.Name()))
	require.NoError(tb, err)
	flags := []string{"-test.run=^" + tb.Name() + "$"}
	if strings.HasPrefix(tb.Name(), "Benchmark") {
		flags = []string{"-test.run=^$", "-test.bench=^" + tb.Name() + "$", "-test.benchtime=3x"}
	}
	require.NoError(tb, host.Launch(tb.Context(), o, testRole, flags...))
	return nil
}
