package scripttest

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// machine is a line of $MACHINES, with one data disk.
func (c *cluster) machine(name, incarnation, id, uuid string, mounted bool) string {
	return fmt.Sprintf(`%s:%s:{"machineID": %q, "disks": {%q: {"uuid": %q, "mounted": %t}}}`, name, incarnation, id, c.root+dataPath, uuid, mounted)
}

func (c *cluster) dataDisk() vars {
	return vars{"DISKS": fmt.Sprintf(`[{"name": "data", "path": %q, "allowScheduling": true, "tags": []}]`, c.root+dataPath)}
}

// restore runs the steps that judge machines, on a snapshot with a volume on w1 and w2. All but w1 are as they were.
func (c *cluster) restore(w1 ...string) (stale string) {
	c.withVolume("w1", "w2")
	for _, name := range []string{"s1", "s2", "s3", "w2"} {
		c.nodes[name].Metadata.Annotations = map[string]string{"coldstart.dev/incarnation": ""}
		w1 = append(w1, c.machine(name, "", "id-of-"+name, "uuid-of-"+name, true))
	}
	given := vars{"SELF": "s1", "MACHINES": strings.Join(w1, "\n"), "RESTORING": "true"}
	got := c.run("restore_nodes.sh", given)
	got.succeeds(c.t)
	if strings.HasPrefix(w1[0], "w1:") && c.nodes["w1"] == nil {
		c.add("w1")
		c.ready("w1", c.dataDisk(), vars{"RESTORING": "true"}).succeeds(c.t)
	}
	finished := c.run("lost_disks.sh", given, vars{"STALE": got.stdout})
	finished.succeeds(c.t)
	assert.NotContains(c.t, finished.stderr, "still lists")
	assert.False(c.t, c.ran("w2.node-password"))
	return strings.TrimSpace(got.stdout)
}

func TestARestoreKnowsItsMachines(t *testing.T) {
	both, w2 := []string{"w1", "w2"}, []string{"w2"}
	forEach(t, map[string]func(*testing.T, *cluster){
		"an intact one with no mark keeps its Node and replicas, and may join": func(t *testing.T, c *cluster) {
			assert.Empty(t, c.restore(c.machine("w1", "a", "id-of-w1", "uuid-of-w1", true)))
			assert.Equal(t, both, c.volumes["data"])
			assert.False(t, c.ran("delete node"))
			assert.True(t, c.ran("delete secret w1.node-password"))
		},
		"one with the mark of its rollout is left alone": func(t *testing.T, c *cluster) {
			c.ready("w1", vars{"INCARNATION": "a"}).succeeds(t)
			assert.Empty(t, c.restore(c.machine("w1", "a", "id-of-w1", "uuid-of-w1", true)))
			assert.False(t, c.ran("delete"))
		},
		"a new VM of the same name and generation is forgotten": func(t *testing.T, c *cluster) {
			c.nodes["w1"].Metadata.Annotations = map[string]string{"coldstart.dev/generation": "1"} // as the releases marked it
			assert.Equal(t, "w1", c.restore(c.machine("w1", "b", "new", "", true)))
			assert.True(t, c.ran("delete node w1") && c.ran("delete secret w1.node-password"))
			assert.Equal(t, w2, c.volumes["data"])
			assert.Empty(t, c.storage["w1"].Spec.Disks)
		},
		"one that was listed again keeps the replicas on its disk": func(t *testing.T, c *cluster) {
			c.ready("w1", vars{"INCARNATION": "a"}).succeeds(t)
			assert.Equal(t, "w1", c.restore(c.machine("w1", "b", "id-of-w1", "uuid-of-w1", false)))
			assert.Equal(t, both, c.volumes["data"])
		},
		"a reinstalled one has lost what was on its system disk": func(t *testing.T, c *cluster) {
			c.restore(c.machine("w1", "a", "new", "", false))
			assert.Equal(t, w2, c.volumes["data"])
		},
		"a disk that has only failed to mount is not lost": func(t *testing.T, c *cluster) {
			c.restore(c.machine("w1", "a", "id-of-w1", "made-in-the-empty-folder", false))
			assert.Equal(t, both, c.volumes["data"])
		},
		"a removed one leaves Longhorn": func(t *testing.T, c *cluster) {
			assert.Equal(t, "w1", c.restore())
			assert.Equal(t, w2, c.volumes["data"])
			assert.NotContains(t, c.storage, "w1")
		},
	})
}

func TestABlankDisk(t *testing.T) {
	adopt := func(c *cluster, uuid string) result {
		c.withVolume("w1", "w2")
		c.storage["w1"].Spec.Disks["other"] = disk{Path: "/mnt/the-owners", AllowScheduling: true}
		c.storage["w1"].Status.DiskStatus["other"] = diskStatus{"other"}
		c.ready("w1", c.dataDisk()).succeeds(c.t)
		return c.run("lost_disks.sh", vars{"MACHINES": c.machine("w1", "", "id-of-w1", uuid, true), "STALE": "", "RESTORING": "false"})
	}
	forEach(t, map[string]func(*testing.T, *cluster){
		"takes the place of the old one": func(t *testing.T, c *cluster) {
			adopt(c, "").succeeds(t)
			assert.Equal(t, []string{"w2"}, c.volumes["data"])
			assert.True(t, c.ran(`"data":null`))
			assert.True(t, c.storage["w1"].Spec.Disks["data"].AllowScheduling && c.storage["w1"].Spec.Disks["other"].AllowScheduling)
		},
		"is not one if the old disk came back": func(t *testing.T, c *cluster) {
			adopt(c, "uuid-of-w1").succeeds(t)
			assert.False(t, c.ran("delete"))
		},
		"stops the update while Longhorn keeps a replica": func(t *testing.T, c *cluster) {
			c.failing("delete replicas")
			adopt(c, "").fails(t, "old disks of w1", "run pulumi up again")
		},
	})
}

func TestVolumesCannotFillASystemDisk(t *testing.T) {
	c := newCluster(t)
	c.withVolume("w1")
	c.write(dataPath+"/longhorn-disk.cfg", `{"diskName": "data", "diskUUID": "uuid-of-w1"}`)
	found := c.run("restore_stop.sh", vars{"RESTORE": "1", "JOINS": "false"})
	found.succeeds(t)
	assert.Regexp(t, `^{"machineID":"id-of-s1","disks":{"[^"]+/data":{"uuid":"uuid-of-w1","mounted":false,"systemBytes":[1-9]\d+}}}\n$`, found.stdout)

	reserved := func(systemBytes int) int64 {
		c.ready("w1", c.dataDisk(), vars{"INVENTORY": fmt.Sprintf(`{"disks": {%q: {"systemBytes": %d}}}`, c.root+dataPath, systemBytes)}).succeeds(t)
		return c.storage["w1"].Spec.Disks["data"].StorageReserved
	}
	values, err := os.ReadFile("../../../gitops/storage/longhorn.yaml")
	require.NoError(t, err)
	require.Contains(t, string(values), "storageOverProvisioningPercentage: 200\n")
	assert.Zero(t, reserved(0))
	assert.EqualValues(t, 0.7e12, 2*(1e12-reserved(1e12)), "what Longhorn may promise")
	assert.Contains(t, c.nodes["w1"].Metadata.Annotations["node.longhorn.io/default-disks-config"], `"storageReserved":650000000000`)
	assert.EqualValues(t, 650e9, reserved(1e9), "a larger reserve stays")
}

func TestReplicaCountsOnlyRise(t *testing.T) {
	c := newCluster(t)
	c.withVolume()
	c.provisioned = map[string]*object{}
	volumes := map[string]struct {
		class, locality string
		before, after   int
	}{
		"short": {"longhorn", "", 1, 3}, "bulk": {"longhorn-bulk", "", 1, 2}, "ample": {"longhorn-bulk", "", 3, 3},
		"own": {"mine", "", 1, 1}, "classless": {"", "", 1, 1}, "local": {"longhorn", "strict-local", 1, 1},
	}
	for name, v := range volumes {
		claimed, volume := newObject("PersistentVolume", "pv-"+name, true), newObject("Volume", name, true)
		claimed.Spec.StorageClassName, claimed.Spec.CSI = v.class, map[string]string{"driver": "driver.longhorn.io", "volumeHandle": name}
		volume.Spec.NumberOfReplicas, volume.Spec.DataLocality = v.before, v.locality
		c.provisioned["PersistentVolume/"+name], c.provisioned["Volume/"+name] = claimed, volume
	}
	c.restartingAt("patch volumes")
	c.run("replicas.sh", vars{"COUNTS": `{"longhorn": 3, "longhorn-bulk": 2}`}).succeeds(t)
	for name, v := range volumes {
		assert.Equal(t, v.after, c.provisioned["Volume/"+name].Spec.NumberOfReplicas, name)
	}
}
