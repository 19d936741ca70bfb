package harness

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRealPartsAreUsedWhenTheUserHasThem(t *testing.T) {
	bin, home := t.TempDir(), t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("PULUMI_HOME", home)
	install := func(elements ...string) string {
		path := filepath.Join(elements...)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, nil, 0o755))
		return path
	}
	find := func(o Options) map[string]string {
		found, err := findReal(o)
		require.NoError(t, err)
		return found
	}

	install(home, "plugins/resource-proxmoxve-v7.0.0/pulumi-resource-proxmoxve")
	require.Empty(t, find(Options{}), "a plugin of another version is not the one that the program asks for")

	installed := install(home, "plugins/resource-proxmoxve-v8.3.0/pulumi-resource-proxmoxve")
	install(home, "plugins/resource-command-v1.2.1/pulumi-resource-command")
	onPath, vip := install(bin, "pulumi-resource-command"), install(bin, "kube-vip")
	require.Equal(t, map[string]string{"proxmoxve": installed, "command": onPath, "kube-vip": vip}, find(Options{}))

	require.Empty(t, find(Options{StandIns: true}))
	require.Equal(t, map[string]string{"command": vip}, find(Options{StandIns: true, Plugins: map[string]string{"command": vip}}))

	_, err := findReal(Options{Plugins: map[string]string{"aws": vip}})
	require.ErrorContains(t, err, "choose from command, kube-vip, proxmoxve, kubernetes")
	_, err = findReal(Options{Plugins: map[string]string{"command": "nowhere"}})
	require.ErrorContains(t, err, "--plugin command")
}
