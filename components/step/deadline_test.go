package step

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAFailureToConnectGetsTheAdviceForIt(t *testing.T) {
	for failure, want := range map[string]bool{
		"context deadline exceeded":        true,
		"proxy: context deadline exceeded": true,
		"after 190 failed attempts: dial tcp 192.0.2.1:22: connect: connection refused":         true,
		"Process exited with status 1: running \"sudo -n bash -s\":\ncontext deadline exceeded": false,
		"context canceled": false,
	} {
		assert.Equal(t, want, neverConnected(failure), failure)
	}
}
