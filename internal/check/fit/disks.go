package fit

import (
	"cmp"
	"fmt"
	"slices"

	"coldstart/internal/finding"
	"coldstart/internal/settings"
)

// fileSystemShare is the part of a disk that is left once ext4 is on it.
const fileSystemShare = 0.979

// disk is a data disk, and what Longhorn has promised of it.
type disk struct {
	node           string
	class          string
	size, promised float64
}

// storage places replicas as Longhorn does.
type storage struct {
	classes map[string]class
	// hasBulk is false where fast disks serve both classes.
	hasBulk            bool
	lasting, temporary []volume
	// overProvisioning is how many times its size a disk may be promised.
	overProvisioning float64
}

// checkDisks refuses a stack whose volumes Longhorn would not place. It warns of one
// whose volumes fit only while every node is up, or only while they are not full.
func (c *stack) checkDisks() {
	nodes, lasting := c.Nodes(), c.volumes()
	percent, _ := c.values("longhorn").Int("defaultSettings", "storageOverProvisioningPercentage")
	s := storage{classes: c.classes(), lasting: lasting, temporary: c.temporary(lasting), overProvisioning: float64(cmp.Or(percent, 100)) / 100}
	s.hasBulk = slices.ContainsFunc(disksOf(nodes, 0), func(d disk) bool { return d.class == settings.DiskBulk })
	full := storage{classes: s.classes, hasBulk: s.hasBulk, lasting: lasting, overProvisioning: 1}
	left, down := c.withoutLargest(nodes, func(n settings.Node) (total float64) {
		for _, d := range n.Disks {
			total += float64(d.Size)
		}
		return total
	})

	trials := []struct {
		storage
		nodes    []settings.Node
		severity finding.Severity
		when     string
	}{
		{s, nodes, finding.Error, ""},
		{s, left, finding.Warning, " while " + down + " is down"},
		{full, nodes, finding.Warning, " once the volumes are full"},
	}
	for _, trial := range trials {
		v := trial.unplaced(trial.nodes, 0)
		if v == nil {
			continue
		}
		remedy := "ask for less"
		if size := least(func(size int) bool {
			return s.unplaced(nodes, size) == nil && s.unplaced(left, size) == nil && full.unplaced(nodes, size) == nil
		}); size > 0 {
			remedy = fmt.Sprintf("raise each disk's size to %dGB, add disks, or ask for less", size)
		}
		kind := s.classes[v.class]
		c.report(finding.Capacity, trial.severity, "nodeDefaults.disks", "the %s disks have no room for %s%s: it needs %.1f GiB on each of %s; %s",
			cmp.Or(kind.diskTag, "data"), v.name, trial.when, v.size/gib, finding.Count(kind.replicas, "node"), remedy)
		return
	}
}

// disksOf lists the nodes' disks, each raised to at least size GiB.
func disksOf(nodes []settings.Node, size int) (disks []disk) {
	for _, n := range nodes {
		for _, d := range n.Disks {
			disks = append(disks, disk{node: n.Name, class: d.Class, size: float64(max(int(d.Size), size)) * gib * fileSystemShare})
		}
	}
	return disks
}

// unplaced returns the first volume that finds no room, or nil.
func (s storage) unplaced(nodes []settings.Node, size int) *volume {
	disks := disksOf(nodes, size)
	for _, v := range s.lasting {
		if !s.place(v, disks) {
			return &v
		}
	}
	for _, v := range s.temporary {
		if !s.place(v, slices.Clone(disks)) {
			return &v
		}
	}
	return nil
}

// place gives each replica the emptiest disk on a node of its own. Where there are too few
// nodes for that, the volume runs with fewer replicas, which is not a matter of room.
func (s storage) place(v volume, disks []disk) bool {
	kind, ours := s.classes[v.class]
	if !ours {
		return true
	}
	// Other tags than these two are given by hand in Longhorn, so any disk may have them.
	selective := kind.diskTag == settings.DiskFast || kind.diskTag == settings.DiskBulk && s.hasBulk
	room := func(d disk) float64 { return d.size*s.overProvisioning - d.promised }
	// More claims than this of one workload are taken as fewer and larger ones, to bound the work.
	claims := min(v.count, 1000)
	promise := v.size * float64(v.count) / float64(claims)
	for range claims {
		var taken []string
		for range kind.replicas {
			best, candidates := -1, 0
			for i, d := range disks {
				if selective && d.class != kind.diskTag || slices.Contains(taken, d.node) {
					continue
				}
				// Longhorn would also take a volume larger than the disk, which could then never be filled.
				if candidates++; v.size <= d.size && promise <= room(d) && (best < 0 || room(d) > room(disks[best])) {
					best = i
				}
			}
			if candidates == 0 {
				break
			}
			if best < 0 {
				return false
			}
			disks[best].promised, taken = disks[best].promised+promise, append(taken, disks[best].node)
		}
	}
	return true
}
