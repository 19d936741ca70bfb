package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestANumberWithALeadingZeroIsDecimal(t *testing.T) {
	root, out := newRoot(), &strings.Builder{}
	root.SetOut(out)
	root.SetErr(out)
	root.SetArgs(append([]string{"--dir", t.TempDir()}, strings.Fields(
		"init home --yes --dry-run --subnet 192.0.2.0/24 --proxmox pve.test --git-url https://git.test/lab.git --vlan 010 --first-vm-id 0400")...))
	require.Zero(t, execute(t.Context(), root), out)
	assert.Contains(t, out.String(), "vlan: 10")
	assert.Contains(t, out.String(), "vmId: 400")
}

func TestOnlyTheStacksNameConfirms(t *testing.T) {
	for input, confirms := range map[string]bool{"prod\n": true, "prod\r\n": true, "\tprod\n": true, "prod": true, "yes\n": false, "\n": false, "": false} {
		root := newRoot()
		root.SetContext(t.Context())
		root.SetErr(&strings.Builder{})
		root.SetIn(strings.NewReader(input))
		assert.Equal(t, confirms, askForStack(root, "prod") == nil, "%q", input)
	}
}
