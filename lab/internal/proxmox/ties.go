package proxmox

import "fmt"

// Ties are what an owner has attached to a VM's id, outside its configuration. They outlive
// the VM, unless the call that deletes it asks otherwise.
type Ties struct {
	BackupJob, ReplicationJob bool
	// UnreferencedDisk is a volume that carries the id in its name.
	UnreferencedDisk bool
}

// SetTies replaces the ties of an id.
func (c *Cluster) SetTies(id int, ties Ties) {
	defer c.lock()()
	c.ties[id] = ties
}

func (r *request) listReplications() (any, error) {
	type job struct {
		ID    string `json:"id"`
		Guest int    `json:"guest"`
	}
	jobs := []job{}
	for _, v := range r.sortedVMs() {
		if r.ties[v.id].ReplicationJob && r.may("VM.Audit") {
			jobs = append(jobs, job{fmt.Sprint(v.id, "-0"), v.id})
		}
	}
	return jobs, nil
}
