package remote

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
)

// deadlines records whether each address was dialled with one.
type deadlines map[string]bool

func (d deadlines) DialContext(ctx context.Context, _, address string) (net.Conn, error) {
	_, d[address] = ctx.Deadline()
	return nil, net.ErrClosed
}

func TestOnlyAnAddressIsGivenUpEarly(t *testing.T) {
	want, got := deadlines{"192.0.2.1:22": true, "[2001:db8::1]:22": true, "jump.lab.test:22": false}, deadlines{}
	for address := range want {
		_, err := connect(t.Context(), got, address)
		assert.ErrorIs(t, err, net.ErrClosed)
	}
	assert.Equal(t, want, got)
}
