package scripttest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	removeAnnotation  = "etcd.k3s.cattle.io/remove"
	removedAnnotation = "etcd.k3s.cattle.io/removed-node-name"
	dataPath          = "/var/mnt/data"
	version           = "v1.36.4+k3s1"
)

type list[T any] struct {
	Items []T `json:"items"`
}

// object has the fields that the scripts read from any kind.
type object struct {
	Kind     string `json:"kind"`
	Metadata struct {
		Name        string            `json:"name"`
		Labels      map[string]string `json:"labels,omitempty"`
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable     bool              `json:"unschedulable,omitempty"`
		Taints            []taint           `json:"taints,omitempty"`
		AllowScheduling   bool              `json:"allowScheduling"`
		EvictionRequested bool              `json:"evictionRequested"`
		Disks             map[string]disk   `json:"disks,omitempty"`
		NumberOfReplicas  int               `json:"numberOfReplicas,omitempty"`
		VolumeName        string            `json:"volumeName,omitempty"`
		NodeID            string            `json:"nodeID,omitempty"`
		HealthyAt         string            `json:"healthyAt,omitempty"`
		NodeName          string            `json:"nodeName,omitempty"`
		DataLocality      string            `json:"dataLocality,omitempty"`
		StorageClassName  string            `json:"storageClassName,omitempty"`
		CSI               map[string]string `json:"csi,omitempty"`
	} `json:"spec"`
	Status struct {
		Conditions []condition           `json:"conditions,omitempty"`
		NodeInfo   map[string]string     `json:"nodeInfo,omitempty"`
		Robustness string                `json:"robustness,omitempty"`
		DiskStatus map[string]diskStatus `json:"diskStatus,omitempty"`
	} `json:"status"`
}

type taint struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Effect string `json:"effect"`
}

type disk struct {
	Path            string `json:"path"`
	AllowScheduling bool   `json:"allowScheduling"`
	StorageReserved int64  `json:"storageReserved"`
}

type diskStatus struct {
	UUID string `json:"diskUUID"`
}

type condition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

type member struct {
	Name      string   `json:"name,omitempty"`
	PeerURLs  []string `json:"peerURLs"`
	IsLearner bool     `json:"isLearner,omitempty"`
}

func newObject(kind, name string, ready bool) *object {
	o := &object{Kind: kind}
	o.Metadata.Name = name
	o.setReady(ready)
	return o
}

func (o *object) setReady(ready bool) {
	o.Status.Conditions = []condition{{"Ready", map[bool]string{true: "True", false: "Unknown"}[ready]}}
}

// cluster is the servers s1 to s3 and the workers w1 and w2. A server's address is its name plus ".test".
type cluster struct {
	t    *testing.T
	root string

	members map[string]*member
	off     map[string]bool
	nodes   map[string]*object
	// storage holds Longhorn's Nodes, and is nil without Longhorn. volumes lists who holds each one's replicas.
	storage  map[string]*object
	volumes  map[string][]string
	degraded bool
	// provisioned holds PersistentVolumes and their Longhorn Volumes, by kind and name.
	provisioned map[string]*object
	// holder is named in kube-vip's Lease. Only the servers in announcing have the address.
	holder     string
	renewals   int
	announcing map[string]bool
	stuckVIP   bool
	// crashing gives the k3s service a new invocation whenever it is asked.
	crashing bool
	// pings are the URLs at which a cluster answers.
	pings []string

	// intercept sees each command first, and may fail it.
	intercept func(command string) error
	commands  []string
}

func newCluster(t *testing.T) *cluster {
	if _, err := exec.LookPath("jq"); err != nil {
		t.Skip("the node scripts need jq, which is not installed")
	}
	c := &cluster{
		t: t, root: t.TempDir(), members: map[string]*member{}, off: map[string]bool{}, nodes: map[string]*object{},
		holder: "s1", announcing: map[string]bool{"s1": true},
	}
	for _, name := range []string{"s1", "s2", "s3", "w1", "w2"} {
		c.add(name)
	}
	c.write("/etc/rancher/k3s/k3s.yaml", "")
	c.write("/etc/machine-id", "id-of-s1\n")
	return c
}

func (c *cluster) add(name string) {
	c.nodes[name] = newObject("Node", name, true)
	c.nodes[name].Status.NodeInfo = map[string]string{"kubeletVersion": version, "machineID": "id-of-" + name}
	if name[0] == 's' {
		c.members[name] = &member{Name: name + "-0123abcd", PeerURLs: []string{"https://" + name + ".test:2380"}}
	}
}

func (c *cluster) stop(name string) {
	c.off[name] = true
	for _, o := range []*object{c.nodes[name], c.storage[name]} {
		if o != nil {
			o.setReady(false)
		}
	}
}

// withVolume installs Longhorn on the workers and the holders, with one volume.
func (c *cluster) withVolume(holders ...string) {
	c.storage, c.volumes = map[string]*object{}, map[string][]string{"data": holders}
	for _, name := range append([]string{"w1", "w2"}, holders...) {
		n := newObject("Node", name, true)
		n.Spec.AllowScheduling, n.Spec.Disks = true, map[string]disk{"data": {Path: c.root + dataPath, AllowScheduling: true}}
		n.Status.DiskStatus = map[string]diskStatus{"data": {"uuid-of-" + name}}
		c.storage[name] = n
	}
}

func (c *cluster) giveVIP(name string) { c.holder, c.announcing = name, map[string]bool{name: true} }

// failing makes every command fail that has one of the phrases.
func (c *cluster) failing(phrases ...string) {
	c.intercept = func(command string) error {
		if slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(command, p) }) {
			return errors.New("connection refused")
		}
		return nil
	}
}

// restartingAt fails the first command that has the phrase, as a k3s that restarts under it would.
func (c *cluster) restartingAt(phrase string) {
	c.intercept = func(command string) error {
		if !strings.Contains(command, phrase) {
			return nil
		}
		c.intercept = nil
		return errors.New("connection refused")
	}
}

// on runs action whenever a command has the phrase.
func (c *cluster) on(phrase string, action func()) {
	c.intercept = func(command string) error {
		if strings.Contains(command, phrase) {
			action()
		}
		return nil
	}
}

func (c *cluster) ran(phrase string) bool {
	return slices.ContainsFunc(c.commands, func(command string) bool { return strings.Contains(command, phrase) })
}

// reconcile does what k3s, Longhorn and kube-vip do between two commands.
func (c *cluster) reconcile() {
	for name, n := range c.nodes {
		notes, m := n.Metadata.Annotations, c.members[name]
		if m != nil && notes[removeAnnotation] == "true" && n.Metadata.Labels["node-role.kubernetes.io/etcd"] != "" &&
			notes["etcd.k3s.cattle.io/node-name"] == m.Name && notes["etcd.k3s.cattle.io/node-address"] == name+".test" {
			delete(c.members, name)
			n.Metadata.Annotations = map[string]string{removedAnnotation: m.Name}
		}
	}
	for _, holders := range c.volumes {
		for i, from := range holders {
			for _, to := range slices.Sorted(maps.Keys(c.storage)) {
				if n := c.storage[from]; n != nil && n.Spec.EvictionRequested && !c.off[from] &&
					c.storage[to].Spec.AllowScheduling && !c.off[to] && !slices.Contains(holders, to) {
					holders[i] = to
					break
				}
			}
		}
	}
	if !c.stuckVIP && !c.off[c.holder] {
		c.renewals++
		c.announcing[c.holder] = true
	}
}

func (c *cluster) storageObjects() (all list[*object]) {
	all.Items = slices.Collect(maps.Values(c.storage))
	for name, holders := range c.volumes {
		volume := newObject("Volume", name, true)
		volume.Spec.NumberOfReplicas = len(holders)
		if c.degraded {
			volume.Status.Robustness = "degraded"
		}
		all.Items = append(all.Items, volume)
		for _, holder := range holders {
			replica := newObject("Replica", name+"-"+holder, true)
			replica.Spec.VolumeName, replica.Spec.NodeID, replica.Spec.HealthyAt = name, holder, "once"
			all.Items = append(all.Items, replica)
		}
	}
	return all
}

func (c *cluster) lease() string {
	return fmt.Sprintf(`{"spec": {"holderIdentity": %q, "renewTime": "%d"}}`, c.holder, c.renewals)
}

func (c *cluster) encode(value any) string {
	text, err := json.Marshal(value)
	require.NoError(c.t, err)
	return string(text) + "\n"
}

// patch applies a JSON merge patch.
func (c *cluster) patch(o *object, patch string) error {
	if o == nil {
		return errors.New("not found")
	}
	var before, change any
	require.NoError(c.t, json.Unmarshal([]byte(c.encode(o)), &before))
	require.NoError(c.t, json.Unmarshal([]byte(patch), &change), patch)
	*o = object{}
	return json.Unmarshal([]byte(c.encode(merge(before, change))), o)
}

func merge(before, change any) any {
	changes, ok := change.(map[string]any)
	if !ok {
		return change
	}
	fields, ok := before.(map[string]any)
	if !ok {
		fields = map[string]any{}
	}
	for key, value := range changes {
		if fields[key] = merge(fields[key], value); value == nil {
			delete(fields, key)
		}
	}
	return fields
}

// loseLeader stops a server just as a script first asks for a member's health. The election spoils the next two answers.
func (c *cluster) loseLeader(name string) {
	spoiled := 0
	c.intercept = func(command string) error {
		if !strings.HasSuffix(command, "/health") || spoiled == 2 {
			return nil
		}
		spoiled++
		c.stop(name)
		return errors.New("the requested URL returned error: 503")
	}
}
