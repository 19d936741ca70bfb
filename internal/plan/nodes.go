package plan

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"coldstart/components/record"
)

func (j *judge) node(n *Node) {
	past, history := j.memory.Machines[n.Name], j.memory.Cluster.Nodes[n.Name]
	was := past.Identity
	n.Identity.Incarnation = rand.Text()
	if !j.sameMachine(*n, past) {
		return
	}
	if was == nil {
		// Pulumi deletes a node's record just before its VM, so this may be the VM that left.
		switch d := history.Departed; {
		case !past.Exists:
		case d == nil:
			n.Current = &past
		case n.Generation <= d.Generation:
			j.hasLeft(*n, d.Generation)
		default:
			j.unprotected(n.Key+".generation", n.Name, past)
			j.plan.Replaced = append(j.plan.Replaced, departure(record.Identity{Name: n.Name, Generation: d.Generation}))
		}
		return
	}
	replace := fmt.Sprintf("set this node's generation to %d", was.Generation+1)
	switch {
	case n.Generation < was.Generation:
		j.refuse(n.Key+".generation", "%d is below the %d that %s has, and any change replaces the VM; set it back to %d",
			n.Generation, was.Generation, n.Name, was.Generation)
	case n.Generation > was.Generation:
		j.unprotected(n.Key+".generation", n.Name, past)
		j.plan.Replaced = append(j.plan.Replaced, departure(*was))
	case !past.Exists:
		j.refuse(n.Key, "the VM of %s no longer exists in Proxmox. To build a blank one in its place, %s; to do without it, move its name to remove",
			n.Name, replace)
	case history.Departed.Of(*was):
		j.hasLeft(*n, was.Generation)
	default:
		n.Current, n.Identity = &past, n.Identity.Following(*was)
		if n.Existing {
			j.keptExisting(*n, past)
			return
		}
		for _, c := range destructiveChanges(n.Key, *was, n.Identity) {
			j.refuse(c.key, "%s cannot change from %s to %s and keep its disks and its place in the cluster. Undo the edit, or replace the VM with a blank one: %s",
				n.Name, c.from, c.to, replace)
		}
		if n.Host != was.Host && n.Host != past.Host {
			j.refuse(n.Key+".host", "%s is on %s, not on %s. Migrate it in Proxmox and run pulumi refresh; or replace the VM with a blank one: %s",
				n.Name, cmp.Or(past.Host, was.Host), n.Host, replace)
		}
		j.diskEdit(*n)
	}
}

func departure(of record.Identity) record.Departure {
	return record.Departure{Name: of.Name, Generation: of.Generation, Incarnation: of.Incarnation, Attempt: rand.Text()}
}

func (j *judge) hasLeft(n Node, generation int) {
	first := ""
	if n.Existing {
		first = "run coldstart-uninstall on it and "
	}
	j.refuse(n.Key, "%s has already been taken out of the cluster, and cannot rejoin as it is. "+
		"To finish replacing it, %sset this node's generation to %d; to finish removing it, move its name to remove", n.Name, first, generation+1)
}

// earlierDepartures sorts out the recorded departures of the names that do not leave in this update.
func (j *judge) earlierDepartures() {
	for _, name := range slices.Sorted(maps.Keys(j.memory.Cluster.Nodes)) {
		history, machine := j.memory.Cluster.Nodes[name], j.memory.Machines[name].Identity
		switch d := history.Departure; {
		case d == nil || j.plan.Replaces(name) || departs(j.plan.Removed, name):
		case machine != nil && d.Of(*machine):
			j.plan.CalledOff = append(j.plan.CalledOff, *d)
		case history.Departed != nil && *history.Departed == *d && (d.Replaced && machine != nil || slices.Contains(j.s.Remove, name)):
			j.plan.Finished = append(j.plan.Finished, *d)
		}
	}
}

// diskChanges counts the disks of a kept VM that grow, and those that it lacks.
func (n Node) diskChanges() (grown, added int) {
	if n.Current == nil || n.Current.Hardware == nil {
		return 0, 0
	}
	drives := n.Current.Hardware.Drives
	for i, want := range slices.Concat([]record.Disk{n.Identity.Root}, n.Identity.Disks) {
		if k := slices.IndexFunc(drives, func(d record.Drive) bool { return d.Interface == fmt.Sprint("scsi", i) }); k < 0 {
			added++
		} else if drives[k].GiB < want.GiB {
			grown++
		}
	}
	return grown, added
}

func (n Node) editsDisks() bool {
	grown, added := n.diskChanges()
	return grown+added > 0
}

func (n Node) shape() record.Shape {
	if n.Existing {
		return record.Shape{}
	}
	return record.Shape{Cores: n.Cores, MemoryMiB: int(n.Memory), CPUType: n.CPUType}.WithDevices(n.Identity)
}

// reshaped reports whether the plugin will change a kept VM in a way that needs a restart.
func (n Node) reshaped() bool {
	if n.Current == nil || n.Current.Hardware == nil {
		return false
	}
	h := n.Current.Hardware
	return h.CPU.Cores != n.Cores || h.Memory.MiB != int(n.Memory) || h.CPU.Type != n.CPUType || n.EditedDevices() != nil ||
		h.AgentDiffers(n.GuestAgent, n.Earlier().GuestAgent)
}

func (j *judge) diskEdit(n Node) {
	if grown, _ := n.diskChanges(); grown > 0 && n.reshaped() {
		j.refuse(n.Key, "%s cannot grow a disk and change its cores, memory, CPU type, devices or guest agent in one update, because the Proxmox plugin "+
			"would have to restart it with no drain. Make the two edits in two updates", n.Name)
	}
}

type change struct{ key, from, to string }

// destructiveChanges are those that the provider would carry out by destroying
// the VM or a disk, or that would cut a running node off.
func destructiveChanges(key string, was, now record.Identity) []change {
	var changes []change
	compare := func(key string, from, to any) {
		if from != to {
			changes = append(changes, change{key, fmt.Sprint(from), fmt.Sprint(to)})
		}
	}
	compare(key, "a "+was.Role, "a "+now.Role)
	compare(key+".vmId", was.ID, now.ID)
	compare(key+".address", was.Address, now.Address)
	compare(key+".bridge", was.Bridge, now.Bridge)
	compare(key+".vlan", was.VLAN, now.VLAN)
	compare(key+".datastore", was.Root.Datastore, now.Root.Datastore)
	shrink := func(key string, from, to record.Disk) {
		if to.GiB < from.GiB {
			compare(key, fmt.Sprint(from.GiB, "GB"), fmt.Sprint(to.GiB, "GB"))
		}
	}
	shrink(key+".rootDisk", was.Root, now.Root)
	for i, disk := range was.Disks {
		at := fmt.Sprintf("%s.disks[%d]", key, i)
		switch {
		case i >= len(now.Disks):
			compare(at, "disk "+disk.Name, "none")
		case now.Disks[i].Name != disk.Name:
			compare(at, "disk "+disk.Name, "disk "+now.Disks[i].Name)
		default:
			compare(at+".datastore", disk.Datastore, now.Disks[i].Datastore)
			shrink(at+".size", disk, now.Disks[i])
		}
	}
	return changes
}

// firstBoot refuses to change what cloud-init gave every node. Replacing them one
// at a time would not do, since those still waiting could not be reached.
func (j *judge) firstBoot() {
	const remedy = "%v is not the %v that the nodes were given at their first boot; set it back. " + rebuild
	for _, n := range j.plan.Nodes {
		was, now := j.memory.Machines[n.Name].Identity, n.Identity
		if was == nil || was.Existing || now.Existing || was.Generation != now.Generation {
			continue
		}
		if was.User != now.User {
			j.refuse("ssh.user", remedy, now.User, was.User)
		}
		if was.Gateway != now.Gateway {
			j.refuse("network.gateway", remedy, now.Gateway, was.Gateway)
		}
		if was.PrefixBits != now.PrefixBits {
			j.refuse("network.cidr", remedy, fmt.Sprint("/", now.PrefixBits), fmt.Sprint("/", was.PrefixBits))
		}
		return // they all have the same
	}
}

func (j *judge) unlisted(name string) {
	past := j.memory.Machines[name]
	if !slices.Contains(j.s.Remove, name) {
		effect := "its VM and disks would be deleted"
		if past.IsExisting() {
			effect = "it would be taken out of the cluster"
		}
		j.refuse("remove", "%s is no longer among the servers or workers, so %s. "+
			"Put it back (a node cannot be renamed), or confirm by adding %[1]s to remove", name, effect)
		return
	}
	j.unprotected("remove", name, past)
	j.plan.Removed = append(j.plan.Removed, departure(*cmp.Or(past.Identity, &record.Identity{Name: name, Generation: max(1, j.memory.Cluster.Nodes[name].Retired)})))
}

func (j *judge) unprotected(key, name string, past record.Machine) {
	if past.Exists && past.Protected {
		j.refuse(key, "%s is protected. Undo this edit, give that node `protect: false` and run pulumi up; then make the edit again", name)
	}
}

// handovers refuses to give a node the id or address of another VM that is
// still there, since a removed VM is deleted only at the end of an update.
func (j *judge) handovers() {
	ids, addresses := map[int]string{}, map[netip.Addr]string{}
	for name, past := range j.memory.Machines {
		if past.Exists && past.Identity != nil {
			ids[past.Identity.ID], addresses[past.Identity.Address] = name, name
		}
	}
	describe := func(name string) string {
		if j.memory.Machines[name].IsExisting() {
			return name
		}
		return "the VM of " + name
	}
	const remedy = "%v still belongs to %s. Pick another, or remove that node in an update of its own first"
	for _, n := range j.plan.Nodes {
		if owner, taken := ids[n.VMID]; taken && owner != n.Name && !n.Existing {
			j.refuse(n.Key+".vmId", remedy, n.VMID, describe(owner))
		}
		if owner, taken := addresses[n.Address]; taken && owner != n.Name {
			j.refuse(n.Key+".address", remedy, n.Address, describe(owner))
		}
	}
}
