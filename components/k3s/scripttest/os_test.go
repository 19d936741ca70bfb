package scripttest

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (c *cluster) upgradeOS(name, rebootReason string, more ...vars) result {
	c.write("/var/lib/coldstart/joined", "")
	return c.run("os_upgrade.sh", append([]vars{{"NODE": name, "OUTAGE": "false", "DOWNLOAD_TIMEOUT": "900", "REBOOT_REASON": rebootReason}}, more...)...)
}

// locking makes the first tries of the apt command that has the phrase meet a lock.
func (c *cluster) locking(phrase string, tries int) {
	c.intercept = func(command string) error {
		if !strings.Contains(command, phrase) || tries == 0 {
			return nil
		}
		tries--
		return errors.New("E: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process 7 (unattended-upgr)")
	}
}

func TestOSUpgrade(t *testing.T) {
	forEach(t, map[string]func(*testing.T, *cluster){
		"apt's lock is waited for": func(t *testing.T, c *cluster) {
			c.locking("--with-new-pkgs", 2)
			c.upgradeOS("s1", "a new kernel").succeeds(t)
			assert.True(t, c.ran("reboot now"))
		},
		"a lock that is never released leaves no node cordoned": func(t *testing.T, c *cluster) {
			for name, phrase := range map[string]string{"s1": "Error-Mode=any update", "w1": "--with-new-pkgs"} {
				require.NoError(t, c.patch(c.nodes[name], `{"metadata": {"annotations": {"coldstart.dev/cordoned": "true"}}, "spec": {"unschedulable": true}}`))
				c.locking(phrase, 1000)
				c.upgradeOS(name, "a new kernel").fails(t, "held apt's lock on "+name, "not cordoned", "unattended-upgr")
				assert.False(t, c.nodes[name].Spec.Unschedulable || c.ran("reboot now"))
			}
		},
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
		"a server that is not active yet may be voting, unless none is serving": func(t *testing.T, c *cluster) {
			c.stop("s3")
			c.failing("is-active")
			c.upgradeOS("s1", "a new kernel").fails(t, "down: s3")
			c.upgradeOS("s1", "a new kernel", vars{"OUTAGE": "true"}).succeeds(t)
		},
		"a node that runs no server does not ask etcd": func(t *testing.T, c *cluster) {
			c.stop("s3")
			c.failing("is-active", "127.0.0.1")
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

func TestOnlyAGPUWithNewDriversRebootsItsNode(t *testing.T) {
	c := newCluster(t)
	reboots := func(device string) bool {
		c.run("load_drivers.sh", vars{"NODE": "w1", "PCI_DEVICES": "00:02.0 0300: 1234:1111\n00:10.0 " + device}).succeeds(t)
		return c.ran("reboot now")
	}
	const gpu, diskController = "0300: 8086:46d1", "0106: 8086:54d3"
	assert.False(t, reboots(gpu))
	c.write("/run/coldstart-new-drivers", "")
	assert.False(t, reboots(diskController))
	assert.True(t, reboots(gpu))
}
