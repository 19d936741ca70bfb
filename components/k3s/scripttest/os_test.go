package scripttest

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func (c *cluster) upgradeOS(name, rebootReason string) result {
	c.write("/var/lib/coldstart/joined", "")
	return c.run("os_upgrade.sh", vars{"NODE": name, "DOWNLOAD_TIMEOUT": "900", "REBOOT_REASON": rebootReason})
}

func TestOSUpgrade(t *testing.T) {
	forEach(t, map[string]func(*testing.T, *cluster){
		"a node reboots only if it needs to": func(t *testing.T, c *cluster) {
			c.upgradeOS("s1", "").succeeds(t)
			assert.True(t, c.ran("--with-new-pkgs upgrade"))
			assert.False(t, c.ran("reboot now"))
			c.upgradeOS("s1", "a new kernel").succeeds(t)
			assert.True(t, c.ran("reboot now"))
		},
		"a server that stops during the upgrade blocks the reboot": func(t *testing.T, c *cluster) {
			c.on("--with-new-pkgs", func() { c.stop("s3") })
			c.upgradeOS("s1", "a new kernel").fails(t, "s1 was upgraded but not restarted", "down: s3")
			assert.False(t, c.ran("reboot now"))
		},
		"a node that runs no server does not ask etcd": func(t *testing.T, c *cluster) {
			c.stop("s3")
			c.failing("is-active")
			c.upgradeOS("w1", "a new kernel").succeeds(t)
			assert.True(t, c.ran("reboot now"))
		},
		"old lists are not taken for no updates": func(t *testing.T, c *cluster) {
			c.failing("Error-Mode=any update")
			c.upgradeOS("s1", "a new kernel").fails(t, "cannot refresh the package lists on s1", "os.generation set back")
			assert.False(t, c.ran("upgrade") || c.ran("reboot now"))
		},
		"a half-upgraded node is not rebooted": func(t *testing.T, c *cluster) {
			c.failing("--with-new-pkgs")
			c.upgradeOS("s1", "a new kernel").fails(t, "apt failed on s1")
			assert.False(t, c.ran("reboot now"))
		},
	})
}
