//go:build realtools

package cluster_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"coldstart/lab/cluster"
	"coldstart/lab/cluster/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// The rehearsal covers this too, so it runs only on request: it is the quickest way to try a change to gitops/.
func TestThePlatformConvergesFromCold(t *testing.T) {
	stack := os.Getenv("COLDSTART_TESTBED_STACK")
	if stack == "" {
		t.Skip("set COLDSTART_TESTBED_STACK to a stack's name")
	}
	p := testbed.Platform(t, stack, nil)
	p.Wait(t)
	for _, check := range cluster.Checks(p.Logs, p.Settings(t)) {
		detail, err := check.Run(t.Context(), p.Config)
		assert.NoError(t, err, check.Name)
		t.Logf("%s: %s", check.Name, detail)
	}
}
