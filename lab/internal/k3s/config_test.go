package k3s

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLoadConfigLayersFilesAndFlags(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"config.yaml":          "tls-san: [a]\ndisable: traefik,servicelb\ntoken: K10abc::server:se:cret\nserver: old",
		"config.yaml.d/1.yaml": "tls-san+: b\nserver: new\ncluster-init: true",
	} {
		require.NoError(t, writeFile(filepath.Join(dir, name), []byte(text)))
	}
	c, err := LoadConfig(dir, []string{"--name", "snap", "--debug", "--tls-san=c"})
	require.NoError(t, err)
	require.Equal(t, []string{"a", "b", "c"}, c.list("tls-san"))
	require.Equal(t, []string{"traefik", "servicelb"}, c.list("disable"))
	require.Equal(t, []string{"new", "snap", "se:cret"}, []string{c.text("server"), c.text("name"), c.secret("token")})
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

func TestAKubeletCannotGiveItselfARole(t *testing.T) {
	_, err := nodeLabels([]string{"node-role.kubernetes.io/worker=true"})
	require.ErrorContains(t, err, "node-role.kubernetes.io/worker")
	labels, err := nodeLabels([]string{"topology.kubernetes.io/zone=a", "disk=ssd"})
	require.NoError(t, err)
	require.Equal(t, map[string]string{"topology.kubernetes.io/zone": "a", "disk": "ssd"}, labels)
	_, err = nodeTaints([]string{"a=b:Never"})
	require.ErrorContains(t, err, "invalid taint")
}
