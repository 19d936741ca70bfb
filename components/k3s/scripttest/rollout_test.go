package scripttest

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (c *cluster) drain(name string, more ...vars) result {
	given := vars{"NODE": name, "ON_NODE": "false", "SKIP_DRAIN": "false", "RESTORING": "false", "FOUNDING": "false", "OUTAGE": "false"}
	return c.run("drain.sh", append([]vars{given}, more...)...)
}

func (c *cluster) ready(name string, more ...vars) result {
	given := vars{
		"NODE": name, "ROLE": map[byte]string{'s': "server", 'w': "agent"}[name[0]], "VERSION": version,
		"LABELS": "", "TAINTS": "", "DISKS": "[]", "INCARNATION": "", "INVENTORY": "{}", "RESTORING": "false",
	}
	return c.run("ready.sh", append([]vars{given}, more...)...)
}

func TestDrain(t *testing.T) {
	forEach(t, map[string]func(*testing.T, *cluster){
		"a server hands the VIP over, and ready puts it back to work": func(t *testing.T, c *cluster) {
			c.giveVIP("s2")
			got := c.drain("s2")
			got.succeeds(t)
			assert.Regexp(t, `^[0-9a-f]{12}\n$`, got.stdout)
			assert.True(t, c.nodes["s2"].Spec.Unschedulable)
			assert.NotEqual(t, "s2", c.holder)
			assert.Equal(t, map[string]bool{c.holder: true}, c.announcing)
			c.ready("s2").succeeds(t)
			c.assertAtWork("s2")
		},
		"a VIP that is elsewhere stays there": func(t *testing.T, c *cluster) {
			c.drain("s2").succeeds(t)
			assert.False(t, c.ran("patch lease") || c.ran("delete pods"))
		},
		"a VIP that nobody takes goes back, and blocks nothing": func(t *testing.T, c *cluster) {
			c.giveVIP("s2")
			c.stuckVIP = true
			c.drain("s2", vars{"SKIP_DRAIN": "true"}).succeeds(t)
			assert.Equal(t, "s2", c.holder)
			assert.False(t, c.ran("drain") || c.ran("delete pods"))
		},
		"an unreadable Lease blocks nothing": func(t *testing.T, c *cluster) {
			c.failing("lease")
			c.drain("s1").succeeds(t)
		},
		"a stopped server blocks the other servers, but not workers or its own repair": func(t *testing.T, c *cluster) {
			c.stop("s3")
			c.drain("s2").fails(t, "s2 was not restarted", "down: s3")
			assert.False(t, c.ran("drain"))
			c.drain("w1").succeeds(t)
			c.drain("s3").succeeds(t)
		},
		"a server that stops during the drain blocks the restart": func(t *testing.T, c *cluster) {
			c.on("drain", func() { c.stop("s3") })
			c.drain("s2").fails(t, "down: s3")
			c.assertAtWork("s2")
		},
		"a server is not taken for stopped while etcd elects a leader": func(t *testing.T, c *cluster) {
			c.loseLeader("s3")
			c.drain("s2").fails(t, "s2 was not restarted", "down: s3")
		},
		"a voter with a silent health port is not taken for stopped": func(t *testing.T, c *cluster) {
			c.off["s2"] = true
			c.stop("s3")
			c.drain("s2").fails(t, "s2 was not restarted", "down: s3")
			c.off["s3"] = false
			c.drain("s2").succeeds(t)
			assert.True(t, c.ran("drain s2"))
		},
		"two of five that are down can be repaired, and no other restarted": func(t *testing.T, c *cluster) {
			for _, name := range []string{"s4", "s5"} {
				c.add(name)
				c.stop(name)
			}
			c.drain("s4").succeeds(t)
			c.drain("s2").fails(t, "s2 was not restarted")
		},
		"a server that knows no cluster passes no drain, except in a founding or a restore": func(t *testing.T, c *cluster) {
			require.NoError(t, os.Remove(c.root+"/etc/rancher/k3s/k3s.yaml"))
			c.drain("s2").fails(t, "s2 was not touched", "s1 has not joined")
			c.drain("s2", vars{"FOUNDING": "true"}).succeeds(t)
			c.drain("s2", vars{"RESTORING": "true"}).succeeds(t)
		},
		"a server whose own API is silent may still be needed by etcd": func(t *testing.T, c *cluster) {
			c.stop("s3")
			c.failing("k3s kubectl")
			c.drain("s1", vars{"ON_NODE": "true"}).fails(t, "s1 was not restarted", "down: s3")
			c.failing("k3s kubectl", "curl")
			c.drain("s1", vars{"ON_NODE": "true"}).succeeds(t)
		},
		"a server is not taken for a worker when etcd is silent": func(t *testing.T, c *cluster) {
			c.failing("curl")
			c.drain("s2").fails(t, "s2 was not touched")
		},
		"the only server may be repaired while its API is down": func(t *testing.T, c *cluster) {
			c.failing("k3s kubectl")
			c.drain("s1", vars{"ON_NODE": "true"}).succeeds(t)
			c.drain("w1").fails(t, "w1 was not touched")
		},
		"an outage passes only on a server that is down, or that serves between crashes": func(t *testing.T, c *cluster) {
			outage := vars{"OUTAGE": "true"}
			c.drain("s1", outage).fails(t, "no server was touched", "s1 is serving again")
			c.crashing = true
			c.drain("s1", outage).succeeds(t)
			c.failing("k3s kubectl")
			c.drain("s1", outage).succeeds(t)
		},
		"a drain outlasts a restart of k3s": func(t *testing.T, c *cluster) {
			c.restartingAt("drain")
			c.drain("w1").succeeds(t)
		},
		"a drain does not wait for a kubelet that has gone silent": func(t *testing.T, c *cluster) {
			c.intercept = func(command string) error {
				if !strings.Contains(command, "drain") {
					return nil
				}
				c.stop("w1")
				return errors.New("global timeout reached")
			}
			c.drain("w1").succeeds(t)
		},
		"rebuilding volumes hold it back": func(t *testing.T, c *cluster) {
			c.withVolume("w1", "w2")
			c.degraded = true
			c.drain("w1").fails(t, "at w1", "rebuilding: data")
			c.assertAtWork("w1")
		},
	})
}

func TestReady(t *testing.T) {
	forEach(t, map[string]func(*testing.T, *cluster){
		"it removes only the labels and taints that it set": func(t *testing.T, c *cluster) {
			n, theirs := c.nodes["w1"], taint{"theirs", "", "NoSchedule"}
			n.Metadata.Labels, n.Spec.Taints = map[string]string{"theirs": "x"}, []taint{theirs}
			c.ready("w1", vars{"LABELS": "ours=y", "TAINTS": "ours=z:NoExecute"}).succeeds(t)
			assert.Equal(t, "y", n.Metadata.Labels["ours"])
			assert.Equal(t, []taint{theirs, {"ours", "z", "NoExecute"}}, n.Spec.Taints)
			c.ready("w1").succeeds(t)
			assert.NotContains(t, n.Metadata.Labels, "ours")
			assert.Contains(t, n.Metadata.Labels, "theirs")
			assert.Equal(t, []taint{theirs}, n.Spec.Taints)
		},
		"a Node that changed since it was read is read again": func(t *testing.T, c *cluster) {
			c.restartingAt("patch node")
			c.ready("w1", vars{"LABELS": "ours=y"}).succeeds(t)
			assert.Equal(t, "y", c.nodes["w1"].Metadata.Labels["ours"])
		},
		"a learner is not ready": func(t *testing.T, c *cluster) {
			c.members["s2"].IsLearner = true
			c.ready("s2").fails(t, "s2 is not a healthy etcd voter")
		},
		"only a newcomer does not wait for volumes": func(t *testing.T, c *cluster) {
			c.withVolume("w1")
			c.degraded = true
			c.ready("w2").fails(t, "rebuilding: data")
			c.ready("w2", vars{"NEWCOMER": "true"}).succeeds(t)
		},
	})
}

const (
	joinFile = "/etc/rancher/k3s/config.yaml.d/join.yaml"
	etcdData = "/var/lib/rancher/k3s/server/db/etcd"
	wal      = etcdData + "/member/wal/0.wal"
	peer     = "https://s2.test:6443"
	vipURL   = "https://vip.test:6443"
)

func (c *cluster) install(mayFound string, more ...vars) result {
	c.write("/var/lib/coldstart/downloads/k3s-"+version, "binary")
	c.write("/usr/local/bin/other", "")
	return c.run("install.sh", append([]vars{{
		"NODE": "s1", "ROLE": "server", "VERSION": version, "CONFIG": "token: hunter2", "REGISTRIES": "{}", "REGISTRATION": "",
		"UNIT": "unit", "GUARD": "guard", "PEERS": peer, "VIP_URL": vipURL, "MAY_FOUND": mayFound, "HAS_OPTIONS": "false", "RENEW": "false",
	}}, more...)...)
}

func (c *cluster) assertStartsWith(line string) {
	c.t.Helper()
	text, _ := os.ReadFile(c.root + joinFile)
	assert.Equal(c.t, line, strings.TrimSpace(string(text)))
	assert.Equal(c.t, line != "", c.ran("systemctl start"), "whether k3s was started")
}

func TestInstall(t *testing.T) {
	forEach(t, map[string]func(*testing.T, *cluster){
		"the founder founds, and a second run neither joins nor restarts": func(t *testing.T, c *cluster) {
			c.install("true").succeeds(t)
			c.write(wal, "")
			c.pings, c.commands = []string{vipURL}, nil
			c.install("true").succeeds(t)
			c.assertStartsWith("cluster-init: true")
			assert.False(t, c.ran("systemctl stop"))
		},
		"a founding that failed is set aside and made again": func(t *testing.T, c *cluster) {
			c.write(wal, "")
			c.restartingAt("is-active")
			c.install("true").succeeds(t)
			c.assertStartsWith("cluster-init: true")
			assert.NoFileExists(t, c.root+wal)
			kept, _ := filepath.Glob(c.root + strings.Replace(wal, "/db/", "/db-unfinished-*/", 1))
			assert.Len(t, kept, 1)
		},
		"a founding that a killed update finishes meanwhile is kept": func(t *testing.T, c *cluster) {
			c.write(wal, "")
			c.intercept = func(command string) error {
				if !strings.Contains(command, "is-active") {
					return nil
				}
				c.on("/ping", func() { c.write("/var/lib/coldstart/joined", "") })
				return assert.AnError
			}
			c.install("true").succeeds(t)
			assert.FileExists(t, c.root+wal)
		},
		"data stays if it is served, or a cluster answers, or state or the server knows of a founding": func(t *testing.T, c *cluster) {
			c.write(wal, "")
			c.failing("is-active")
			c.install("false").fails(t, "not serving")
			c.pings = []string{peer}
			c.install("true").fails(t, "already answers")
			c.intercept, c.pings = nil, nil
			c.install("true").succeeds(t)
			c.failing("is-active")
			c.install("true").fails(t, "not serving")
			assert.FileExists(t, c.root+wal)
		},
		"it does not found beside a cluster": func(t *testing.T, c *cluster) {
			c.pings = []string{vipURL}
			c.install("true").fails(t, "s1", "already answers at "+vipURL)
			c.assertStartsWith("")
		},
		"nor beside one that is slow to answer": func(t *testing.T, c *cluster) {
			c.pings = []string{vipURL}
			c.failing("--max-time 1.2")
			c.install("true").fails(t, "already answers at "+vipURL)
		},
		"it joins a peer in preference to the VIP": func(t *testing.T, c *cluster) {
			c.pings = []string{vipURL, peer}
			c.install("false").succeeds(t)
			c.assertStartsWith("server: " + peer)
		},
		"silence is no reason to found": func(t *testing.T, c *cluster) {
			c.install("false").fails(t, "s1", "refuses to found")
			c.assertStartsWith("")
		},
		"a renewal restarts a k3s in which nothing has changed": func(t *testing.T, c *cluster) {
			c.install("true").succeeds(t)
			c.write(wal, "")
			c.commands = nil
			c.install("false", vars{"RENEW": "true"}).succeeds(t)
			assert.True(t, c.ran("systemctl stop"))
		},
		"a restart that was cut off is made next time": func(t *testing.T, c *cluster) {
			c.failing("systemctl stop")
			c.install("true").fails(t, "s1")
			c.intercept, c.commands = nil, nil
			c.install("true").succeeds(t)
			assert.True(t, c.ran("systemctl stop"))
		},
		"a failed start quotes the cause from the journal, without the token": func(t *testing.T, c *cluster) {
			c.failing("is-active")
			c.install("true").fails(t, "not serving on s1", "bad token [secret]")
		},
		"nor a registry's password": func(t *testing.T, c *cluster) {
			c.failing("is-active")
			c.install("true", vars{"CONFIG": "{}", "REGISTRIES": "auth:\n    password: hunter2"}).fails(t, "bad token [secret]")
		},
		"with an owner's options, a k3s that serves between crashes stops the rollout": func(t *testing.T, c *cluster) {
			c.install("true", vars{"HAS_OPTIONS": "true"}).succeeds(t)
			c.crashing = true
			c.install("true", vars{"HAS_OPTIONS": "true"}).fails(t, "not serving on s1")
		},
		"a unit that systemd refuses reads as advice": func(t *testing.T, c *cluster) {
			c.failing("systemctl enable")
			c.install("true").fails(t, "s1", "systemctl status k3s")
		},
	})
}

func TestGuard(t *testing.T) {
	const joined = "/var/lib/coldstart/joined"
	cases := map[string]func(*testing.T, *cluster){}
	for name, test := range map[string]struct {
		join, refusal string
		files         []string
	}{
		"a founder's first start": {join: "cluster-init: true"},
		"a founder with its data": {join: "cluster-init: true", files: []string{joined, wal}},
		"a founder with no data":  {join: "cluster-init: true", files: []string{joined}, refusal: "would found a second"},
		"a joiner with no data":   {join: "server: " + peer, files: []string{joined}},
		"a removed member":        {join: "server: " + peer, files: []string{joined, wal, etcdData + "/tombstone"}, refusal: "removed from etcd"},
	} {
		cases[name] = func(t *testing.T, c *cluster) {
			c.write(joinFile, test.join)
			for _, file := range test.files {
				c.write(file, "")
			}
			output, err := exec.CommandContext(t.Context(), "sh", "-c", c.source("guard.sh")).CombinedOutput()
			assert.Equal(t, test.refusal != "", err != nil, "whether it refused")
			assert.Contains(t, string(output), test.refusal)
		}
	}
	forEach(t, cases)
}
