package k3s

import (
	"errors"
	"maps"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLoadConfigLayersFilesAndFlags(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"config.yaml":          "tls-san: [a]\ndisable: traefik,servicelb\ntoken: se:cret\nserver: old",
		"config.yaml.d/1.yaml": "tls-san+: b\nserver: new\ncluster-init: true",
	} {
		require.NoError(t, writeFile(filepath.Join(dir, name), []byte(text)))
	}
	c, err := LoadConfig(dir, []string{"--name", "snap", "--debug", "--tls-san=c"})
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b", "c"}, c.list("tls-san"))
	require.Equal(t, []string{"traefik", "servicelb"}, c.list("disable"))
	require.Equal(t, []string{"new", "snap", "se:cret"}, []string{c.text("server"), c.text("name"), c.text("token")})
	require.True(t, c.on("cluster-init") && c.on("debug"))

	require.NoError(t, writeFile(filepath.Join(dir, "config.yaml"), []byte("a: [")))
	_, err = LoadConfig(dir, nil)
	require.ErrorContains(t, err, "config.yaml")
}

func TestDataWinsOverServerWhichWinsOverClusterInit(t *testing.T) {
	both, initOnly := Config{"server": {"https://a:6443"}, "cluster-init": {"true"}}, Config{"cluster-init": {"true"}}
	for _, c := range []struct {
		config  Config
		hasData bool
		want    start
	}{{both, true, resume}, {both, false, join}, {initOnly, true, resume}, {initOnly, false, found}} {
		got, err := c.config.startMode(c.hasData)
		require.NoError(t, err)
		require.Equal(t, c.want, got)
	}
	_, err := Config{}.startMode(false)
	require.ErrorContains(t, err, "SQLite")
}

func TestServersMustAgreeOnCriticalSettings(t *testing.T) {
	founder := Config{"flannel-backend": {"none"}, "disable": {"servicelb"}, "cluster-cidr": {"10.42.0.0/16"}}.critical()
	require.NoError(t, Config{"flannel-backend": {"none"}, "disable": {"traefik,servicelb"}}.mismatch(founder))
	require.ErrorContains(t, Config{}.mismatch(founder), "disable servicelb, flannel-backend")
}

func TestAReusedNameCannotJoinEtcd(t *testing.T) {
	members := []Member{{Name: "cp-1-0a0a0a0a"}, {Name: "cp-10-0b0b0b0b"}, {}}
	require.ErrorContains(t, duplicate(members, "cp-1", "cp-1-ffffffff"), "duplicate node name")
	require.NoError(t, duplicate(members, "cp-1", "cp-1-0a0a0a0a"))
	require.NoError(t, duplicate(members, "cp", "cp-ffffffff"))
}

func TestAConfigurationThatTheStandInDoesNotKnowIsRefused(t *testing.T) {
	known := Config{"token": {"a"}, "node-name": {"a"}, "node-ip": {"127.0.0.1"}}
	require.NoError(t, errors.Join(known.playable(), known.checkAddress()))
	for want, change := range map[string]Config{
		"not https://HOST:6443": {"server": {"https://a:9345"}}, "needs token": {"token": nil}, "needs node-ip": {"node-ip": nil}, "not found": {"node-ip": {"127.0.0.10"}},
		"node-label": {"node-label": {"node-role.kubernetes.io/worker=true"}}, "K10": {"token": {"K10abc::server:a"}},
	} {
		c := maps.Clone(known)
		maps.Copy(c, change)
		require.ErrorContains(t, errors.Join(c.playable(), c.checkAddress()), want)
	}
}

func TestATaintNeedsAKnownEffect(t *testing.T) {
	_, err := nodeTaints([]string{"a=b:Never"})
	require.ErrorContains(t, err, "invalid taint")
}
