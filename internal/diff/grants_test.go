package diff

import (
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/check/projecttest"
)

func TestAGrantThatComesOrGoesIsNamed(t *testing.T) {
	const file = "gitops/apps/namespaces/player.yaml"
	namespace := func(labels string) string {
		return "apiVersion: v1\nkind: Namespace\nmetadata: {name: player, labels: {devices.coldstart/igpu: 'true', " + labels + ": 'true'}}\n"
	}
	r := compareEdits(t, func(p projecttest.Project) { p.Add(t, file, namespace("devices.coldstart/zigbee")) }, func(p projecttest.Project) {
		p.Remove(t, file)
		p.Add(t, file, namespace("coldstart/host-network"))
	})
	require.Contains(t, r.Text(), "Access to nodes:\n  player is granted the host network, where no network policy applies\n  player loses the device zigbee\n\n")
}
