package main

import (
	"net/netip"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/mocks"
)

const privateKey = "marker-of-the-private-key"

func record(t *testing.T, after *mocks.Record) *mocks.Record {
	t.Helper()
	address := netip.MustParseAddr
	s := site{VIP: address("192.0.2.9"), DNS: address("192.0.2.1"), User: "admin", Servers: []server{
		{"a", address("192.0.2.10")}, {"b", address("192.0.2.11")}, {"c", address("192.0.2.12")},
	}}
	got, err := mocks.Run(mocks.Options{After: after}, func(ctx *pulumi.Context) error {
		return deploy(ctx, s, pulumi.ToSecret(pulumi.String(privateKey)).(pulumi.StringOutput))
	})
	require.NoError(t, err)
	return got
}

func TestServersJoinOneAtATimeAndTheKubeconfigWaitsForTheVIP(t *testing.T) {
	got := record(t, nil)
	assert.True(t, got.DependsOn("metal/b/k3s", "metal/a/ready"))
	assert.True(t, got.DependsOn("metal/c/k3s", "metal/b/ready"))
	assert.True(t, got.DependsOn("metal/vip-answers", "metal/c/ready"))
	assert.True(t, got.DependsOn("metal/credentials", "metal/vip-answers"))
}

func TestTheSSHKeyStaysSecret(t *testing.T) {
	got := record(t, nil)
	assert.Equal(t, privateKey, got.Get("metal/a/k3s").Input("connection.privateKey"))
	for _, name := range got.Names() {
		assert.NotContains(t, got.Get(name).PlainText(), privateKey, name)
	}
}

func TestASecondUpdateChangesNothing(t *testing.T) {
	assert.Empty(t, record(t, record(t, nil)).Changed())
}
