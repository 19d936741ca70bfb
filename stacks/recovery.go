package stacks

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"coldstart/components/k3s"
	"coldstart/components/node"
	"coldstart/components/state"
	"coldstart/stacks/settings"
	"coldstart/stacks/tiers"
)

// admitRestore runs before the edit is judged. In the update that restores etcd
// it has the nodes' history forgotten, which lifts the refusals about quorum and versions.
func (d *deployment) admitRestore() error {
	history, text := &d.memory.Cluster, os.Getenv(k3s.RestoreVariable)
	var request k3s.Restore
	if text != "" && (json.Unmarshal([]byte(text), &request) != nil || request.ID == "" || history.Founding == nil) {
		return refused(settings.Problem{Key: k3s.RestoreVariable, Message: "is set by `coldstart restore etcd` alone, for a cluster that exists; unset it"})
	}
	d.recovering = text != ""
	switch {
	case d.recovering && request.ID != history.Restores.Begun:
		*history = history.Restoring(request)
	case history.Restores.Unfinished():
		return refused(fmt.Errorf("a restore of etcd was begun and has not finished, so servers may be stopped or blank. "+
			"Run `coldstart restore etcd SNAPSHOT --stack %s` again: see docs/recovery.md", d.s.Stack))
	}
	return nil
}

func (d *deployment) restoring() bool { return d.memory.Cluster.Restore != nil }

// departing is nobody during a restore: there is no cluster to leave, and the restored one forgets them.
func (d *deployment) departing(departures []k3s.Departure) []k3s.Departure {
	if d.restoring() {
		return nil
	}
	return departures
}

func (d *deployment) workerNodes() []*node.Node {
	var nodes []*node.Node
	for _, m := range d.membersOf(d.s.Workers) {
		nodes = append(nodes, m.Node)
	}
	return nodes
}

func (d *deployment) finishRestore() error { return d.Servers.FinishRestore(d.ctx, d.name, d.verified) }

// clusterVars are the tiers' variables, with a backup folder that is this cluster's
// alone. Velero expires whatever it finds in its folder, and a rebuilt cluster must not find its predecessor's backups.
func (d *deployment) clusterVars() (map[string]string, error) {
	name := d.name + tiers.BackupRecord
	folder, err := state.Recall[string](d.past, name)
	vars := tiers.Vars(d.s)
	if err != nil || folder == nil && !d.s.Platform.Backups.Enabled {
		return vars, err
	}
	if folder == nil {
		folder = new(time.Now().UTC().Format("20060102-150405"))
	}
	vars[tiers.BackupPrefix] += "/" + *folder
	_, err = state.Remember(d.ctx, name, *folder)
	return vars, err
}
