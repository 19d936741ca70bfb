//go:build realtools

package agreement

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/check/fixture"
	"coldstart/lab/cluster/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// The drill checker-agrees covers this too, so it runs only on request: it is the quickest way to try a new fixture.
func TestTheCheckerAgreesWithFlux(t *testing.T) {
	if os.Getenv("COLDSTART_TESTBED_AGREEMENT") == "" {
		t.Skip("set COLDSTART_TESTBED_AGREEMENT=1")
	}
	bed := testbed.Start(t)
	require.NoError(t, Run(t.Context(), Cluster{
		Mirror:          bed.Mirror + "/",
		WithoutPlatform: true,
		Publish: func(_ context.Context, files fixture.Files) (string, error) {
			dir := t.TempDir()
			if err := files.Write(dir); err != nil {
				return "", err
			}
			return bed.Publish(t, dir), nil
		},
		Kubectl: func(_ context.Context, args ...string) (string, error) { return bed.Kubectl(args...) },
		Logf:    t.Logf,
	}))
}
