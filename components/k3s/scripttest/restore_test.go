package scripttest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRestoreStop(t *testing.T) {
	const server = "/var/lib/rancher/k3s/server/"
	stop := func(c *cluster, joins string) {
		for _, folder := range []string{"db/etcd", "cred", "tls"} {
			c.write(server+folder+"/file", "")
		}
		c.run("restore_stop.sh", vars{"RESTORE": "1", "JOINS": joins}).succeeds(c.t)
		assert.DirExists(c.t, c.root+server+"db/etcd-before-1")
	}
	forEach(t, map[string]func(*testing.T, *cluster){
		"a server that is to join sets its keys aside with its data": func(t *testing.T, c *cluster) {
			stop(c, "true")
			assert.DirExists(t, c.root+server+"cred-before-1")
			assert.DirExists(t, c.root+server+"tls-before-1")
		},
		"the one that loads the snapshot leaves them to k3s": func(t *testing.T, c *cluster) {
			stop(c, "false")
			assert.DirExists(t, c.root+server+"tls")
		},
	})
}
