package scripttest

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var outages = flag.Int("outages", 3, "how many random outages to retire a node under")

// retire retires the first of the nodes that leave.
func (c *cluster) retire(leaving string, more ...vars) result {
	names := strings.Fields(leaving)
	given := vars{"NODE": names[0], "LEAVING": strings.Join(names, "\n"), "ONLY_DEAD": "false", "SKIP_DRAIN": "false"}
	return c.run("retire_node.sh", append([]vars{given}, more...)...)
}

func (c *cluster) assertGone(name string) {
	c.t.Helper()
	assert.NotContains(c.t, c.members, name)
	assert.NotContains(c.t, c.nodes, name)
}

func (c *cluster) assertAtWork(name string) {
	c.t.Helper()
	require.Contains(c.t, c.nodes, name)
	assert.Equal(c.t, name[0] == 's', c.members[name] != nil, "whether it is an etcd member")
	assert.False(c.t, c.nodes[name].Spec.Unschedulable, "cordoned")
	assert.NotContains(c.t, c.nodes[name].Metadata.Annotations, removeAnnotation)
	if n := c.storage[name]; n != nil {
		assert.True(c.t, n.Spec.AllowScheduling && !n.Spec.EvictionRequested, "Longhorn is evicting it")
	}
}

func TestRetiringAServer(t *testing.T) {
	forEach(t, map[string]func(*testing.T, *cluster){
		"a live one is not taken for dead while etcd elects a leader": func(t *testing.T, c *cluster) {
			c.loseLeader("s3")
			c.retire("s2", vars{"ONLY_DEAD": "true"}).succeeds(t)
			c.assertAtWork("s2")
		},
		"a live one is drained, hands the VIP to one that stays, and can be retired twice": func(t *testing.T, c *cluster) {
			c.giveVIP("s2")
			for range 2 {
				got := c.retire("s2 s3")
				got.succeeds(t)
				assert.Empty(t, got.stdout)
				c.assertGone("s2")
			}
			assert.True(t, c.ran("drain s2") && c.ran("delete secret s2.node-password.k3s"))
			assert.Equal(t, map[string]bool{"s1": true}, c.announcing)
			c.assertAtWork("s3")
		},
		"a live one is left alone in the phase for dead ones": func(t *testing.T, c *cluster) {
			c.retire("s2", vars{"ONLY_DEAD": "true"}).succeeds(t)
			c.assertAtWork("s2")
		},
		"a dead one leaves without a drain, though its Node is still Ready at first": func(t *testing.T, c *cluster) {
			c.off["s2"] = true
			c.on("127.0.0.1:2381", func() { c.stop("s2") })
			c.retire("s2", vars{"ONLY_DEAD": "true"}).succeeds(t)
			c.assertGone("s2")
			assert.False(t, c.ran("drain"))
		},
		"a running member stays while another is down, even one that leaves": func(t *testing.T, c *cluster) {
			c.stop("s3")
			c.nodes["s2"].setReady(false)
			c.retire("s2 s3").fails(t, "s2 stays", "down: s3")
			c.assertAtWork("s2")
		},
		"one with a silent health port and a working kubelet is not dead": func(t *testing.T, c *cluster) {
			c.off["s2"] = true
			c.retire("s2", vars{"ONLY_DEAD": "true"}).succeeds(t)
			c.assertAtWork("s2")
			c.retire("s2").succeeds(t)
			assert.True(t, c.ran("drain s2"))
		},
		"one that only seems dead stays while the quorum rests on it": func(t *testing.T, c *cluster) {
			c.stop("s2")
			c.stop("s3")
			c.retire("s2 s3").fails(t, "s2 stays", "could lose quorum")
		},
		"a dead one waits only for those that stay": func(t *testing.T, c *cluster) {
			c.add("s4")
			c.add("s5")
			c.stop("s4")
			c.stop("s5")
			c.retire("s4").fails(t, "s4 stays", "down: s5")
			c.retire("s4 s5").succeeds(t)
			c.assertGone("s4")
		},
		"it goes back to work if another stops during its drain": func(t *testing.T, c *cluster) {
			c.withVolume("s2")
			c.on("drain", func() { c.stop("s3") })
			c.retire("s2").fails(t, "s2 stays", "down: s3")
			c.assertAtWork("s2")
		},
		"a request that k3s does not act on is withdrawn": func(t *testing.T, c *cluster) {
			c.members["s2"].PeerURLs = []string{"https://s2:2380"}
			c.retire("s2").fails(t, "s2 is still an etcd member")
			c.assertAtWork("s2")
		},
		"a voter that never registered a Node leaves, without etcd's HTTP listener": func(t *testing.T, c *cluster) {
			delete(c.nodes, "s3")
			c.stop("s3")
			c.failing(":2382")
			c.retire("s3").succeeds(t)
			c.assertGone("s3")
		},
		"a member with no name may be the node": func(t *testing.T, c *cluster) {
			delete(c.nodes, "s3")
			c.members["s3"].Name, c.members["s3"].IsLearner = "", true
			c.retire("s3").fails(t, "s3 stays", "never started")
			c.retire("w1").succeeds(t)
		},
		"one that has left etcd is not drained again": func(t *testing.T, c *cluster) {
			c.failing("delete node")
			c.retire("s2").fails(t, "Node s2 is not gone")
			c.failing("drain")
			c.retire("s2").succeeds(t)
			c.assertGone("s2")
		},
	})
}

func TestRetiringAWorker(t *testing.T) {
	forEach(t, map[string]func(*testing.T, *cluster){
		"its replica moves, and a stopped server is no obstacle": func(t *testing.T, c *cluster) {
			c.withVolume("w1")
			c.stop("s3")
			c.retire("w1").succeeds(t)
			c.assertGone("w1")
			assert.Equal(t, []string{"w2"}, c.volumes["data"])
			assert.NotContains(t, c.storage, "w1")
		},
		"it stays if the only other replica leaves too": func(t *testing.T, c *cluster) {
			c.withVolume("w1", "w2")
			c.retire("w1 w2").fails(t, "w1 stays", "holds: data")
			c.assertAtWork("w1")
		},
		"a dead one with a last replica stays, even with no Node": func(t *testing.T, c *cluster) {
			c.withVolume("w1")
			c.stop("w1")
			delete(c.nodes, "w1")
			c.retire("w1").fails(t, "w1 stays", "holds: data")
			assert.Equal(t, []string{"w1"}, c.volumes["data"])
		},
		"a dead one may rely on a node that leaves later only while that one runs": func(t *testing.T, c *cluster) {
			c.withVolume("w1", "s3")
			c.stop("w1")
			c.off["s3"] = true // Longhorn has not noticed yet.
			c.retire("w1 s3").fails(t, "holds: data")
			c.off["s3"] = false
			c.retire("w1 s3").succeeds(t)
			assert.Equal(t, []string{"s3"}, c.volumes["data"])
		},
		"a failed drain puts it back to work": func(t *testing.T, c *cluster) {
			c.withVolume("w1")
			c.failing("drain")
			c.retire("w1").fails(t, "w1 did not drain", "timeouts.drain")
			c.assertAtWork("w1")
		},
		"what its owner switched off stays off": func(t *testing.T, c *cluster) {
			c.withVolume("w1")
			c.nodes["w1"].Spec.Unschedulable, c.storage["w1"].Spec.AllowScheduling = true, false
			c.failing("drain")
			c.retire("w1").fails(t)
			assert.True(t, c.nodes["w1"].Spec.Unschedulable)
			assert.False(t, c.storage["w1"].Spec.AllowScheduling || c.storage["w1"].Spec.EvictionRequested)
		},
	})
}

func TestSilenceIsNeverTakenForGone(t *testing.T) {
	cases := map[string]func(*testing.T, *cluster){
		"no kubeconfig": func(t *testing.T, c *cluster) {
			require.NoError(t, os.Remove(c.root+"/etc/rancher/k3s/k3s.yaml"))
			c.failing("k3s kubectl")
			c.retire("s2").fails(t, "s2 stays")
		},
		"an empty member list": func(t *testing.T, c *cluster) {
			clear(c.members)
			c.retire("s2").fails(t, "s2 stays")
		},
	}
	for _, query := range []string{"curl", "get node ", "get crd", "replicas.longhorn.io,"} {
		cases["a failing "+query] = func(t *testing.T, c *cluster) {
			c.withVolume("w1")
			c.stop("s2")
			c.failing(query)
			c.retire("s2").fails(t, "s2")
			c.assertAtWork("s2")
		}
	}
	forEach(t, cases)
}

func TestRetirementUnderRandomOutages(t *testing.T) {
	cases := map[string]func(*testing.T, *cluster){}
	for seed := range *outages {
		cases[fmt.Sprint("seed ", seed)] = func(t *testing.T, c *cluster) {
			random := rand.New(rand.NewPCG(uint64(seed), 0))
			name := []string{"s2", "w1"}[random.IntN(2)]
			c.withVolume(name)
			c.giveVIP("s2")
			from, length := random.IntN(45), 1<<random.IntN(7)
			c.intercept = func(string) error {
				if n := len(c.commands); n > from && n <= from+length {
					return errors.New("connection refused")
				}
				return nil
			}
			if got := c.retire(name); got.err != nil {
				got.fails(t, name)
				c.intercept = nil
				c.retire(name).succeeds(t)
			}
			c.assertGone(name)
			assert.Len(t, c.volumes["data"], 1)
			assert.NotContains(t, c.volumes["data"], name)
		}
	}
	forEach(t, cases)
}

func TestReinstate(t *testing.T) {
	forEach(t, map[string]func(*testing.T, *cluster){
		"it reinstates a node whose removal was cut off": func(t *testing.T, c *cluster) {
			c.withVolume("w1")
			c.on("drain", func() { c.failing("k3s") })
			c.retire("w1").fails(t, "w1")
			require.True(t, c.nodes["w1"].Spec.Unschedulable && c.storage["w1"].Spec.EvictionRequested)
			c.nodes["w1"].Metadata.Annotations[removeAnnotation] = "true"
			c.intercept = nil
			c.run("reinstate.sh", vars{"NODE": "w1"}).succeeds(t)
			c.assertAtWork("w1")
		},
		"it leaves its owner's eviction alone": func(t *testing.T, c *cluster) {
			c.withVolume("w1")
			c.storage["w1"].Spec.EvictionRequested = true
			c.run("reinstate.sh", vars{"NODE": "w1"}).succeeds(t)
			assert.True(t, c.storage["w1"].Spec.EvictionRequested)
		},
	})
}
