package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/util/uuid"
)

// diskLabel has the UUID of the disk that a replica was made on.
const diskLabel = "longhorndiskuuid"

// diskIdentity is a disk's entry in its node's status, and the file by which Longhorn knows the disk.
type diskIdentity struct {
	UUID string `json:"diskUUID"`
}

// diskUUID returns the UUID of what is now at a disk's path, and gives a blank one its own. It is empty while nothing is mounted there.
func (l longhorn) diskUUID(node, path string) string {
	process := fmt.Sprint("/proc/", l.machines[node])
	if mounts, _ := os.ReadFile(process + "/mounts"); !strings.Contains(string(mounts), " "+path+" ") {
		return ""
	}
	file := filepath.Join(process, "root", path, "longhorn-disk.cfg")
	text, err := os.ReadFile(file)
	if os.IsNotExist(err) {
		text = fmt.Appendf(nil, `{"diskUUID": %q}`, uuid.NewUUID())
		err = os.WriteFile(file, text, 0o644)
	}
	var found diskIdentity
	if err != nil || json.Unmarshal(text, &found) != nil {
		return ""
	}
	return found.UUID
}

// lost reports whether another disk has taken the place of a replica's.
func (l longhorn) lost(r *replica) bool {
	now, then := l.diskUUID(r.Spec.Node, r.Spec.DiskPath), r.Labels[diskLabel]
	return now != "" && then != "" && now != then
}

// diskStatus keeps a lost disk's UUID for as long as a replica is on it. Longhorn keeps it until the disk is taken off the node.
func (l longhorn) diskStatus(node *storageNode) map[string]diskIdentity {
	status := map[string]diskIdentity{}
	for name, disk := range node.Spec.Disks {
		if id := l.diskUUID(node.Name, disk.Path); id != "" {
			status[name] = diskIdentity{id}
		}
	}
	for _, r := range replicas.All(l.Pass) {
		if r.Spec.Node == node.Name && l.lost(r) {
			status[r.Spec.Disk] = diskIdentity{r.Labels[diskLabel]}
		}
	}
	return status
}
