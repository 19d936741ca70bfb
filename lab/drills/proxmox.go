package drills

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	rules "coldstart/internal/doctor"
	"coldstart/lab/harness"
	"coldstart/lab/internal/proxmox"
)

// vm prints "none" for an option that the VM does not run with.
func vm(s *script, args []string) (string, error) {
	return each(args[0], func(node string) (said string, _ error) {
		vm, err := s.VM(node)
		facts := map[string]string{
			"host": vm.Host, "status": vm.Status, "incarnation": strconv.Itoa(vm.Incarnation), "instance": vm.InstanceID, "boots": strconv.Itoa(vm.Boots),
			"unplugged": strconv.Itoa(vm.Unplugged), "pending": fmt.Sprint(vm.Pending), "ties": fmt.Sprintf("%+v", vm.Ties), "options": fmt.Sprint(vm.Config),
		}
		for _, field := range args[1:] {
			said += cmp.Or(facts[field], vm.Config[field], "none") + " "
		}
		return said, err
	})
}

// proxmoxEvent is what can happen in Proxmox, beside what qm does.
func proxmoxEvent(s *script, args []string) (said string, err error) {
	c, event, rest := s.Proxmox, args[0], args[1:]
	has := func(word string) bool { return slices.Contains(rest, word) }
	id := 0
	if len(rest) > 0 {
		id, _ = strconv.Atoi(rest[0]) // Only some events start with a VM's id.
	}
	switch event {
	case "up", "down", "token-expired":
		c.SetOutage(map[string]proxmox.Outage{"down": proxmox.APIDown, "token-expired": proxmox.TokenExpired}[event])
	case "version":
		c.SetVersion(rest[0])
	case "grant":
		c.Grant(rest...)
	case "withhold": // these privileges, and no others
		c.Withhold(rest...)
	case "readme-role":
		s.GrantRole()
	case "storage-full", "storage-free":
		c.SetStorageFull(rest[0], event == "storage-full")
	case "host-down":
		err = c.HostDown(rest[0])
	case "host-up":
		err = c.HostUp(rest[0])
	case "host-lost":
		err = c.LoseHost(rest[0])
	case "foreign-vm": // ID HOST NAME
		err = c.AddForeignVM(rest[1], id, rest[2])
	case "map": // KIND NAME HOST
		c.AddMapping(rest[0], rest[1], rest[2])
	case "unmap": // KIND NAME
		c.RemoveMapping(rest[0], rest[1])
	case "ha": // ID DELAY
		delay, malformed := time.ParseDuration(rest[1])
		err = cmp.Or(malformed, c.ManageWithHA(id, delay))
	case "no-ha":
		err = c.ReleaseFromHA(id)
	case "ties": // ID, and those that it has
		c.SetTies(id, proxmox.Ties{BackupJob: has("backup-job"), ReplicationJob: has("replication-job"), UnreferencedDisk: has("unreferenced-disk")})
	case "calls":
		for _, call := range c.Calls() {
			said += call.Method + " " + call.Path + "\n"
		}
	default:
		s.ts.Fatalf("Proxmox knows no event %q", event)
	}
	return said, err
}

// privileges lives through a VM's life twice. The first time, Proxmox records what each stage is the first to need.
// The second time, each stage is tried without each of those before it may pass. A file of the script prepares each stage.
func privileges(s *script, stages []string) (string, error) {
	unused, needed := s.Proxmox.Privileges(), map[string][]string{}
	for _, withholding := range []bool{false, true} {
		for stage := range slices.Chunk(stages, 2) {
			prepare, verb := stage[0], stage[1]
			if err := s.do("sh", prepare); err != nil {
				return "", err
			}
			for _, privilege := range needed[prepare] {
				refusal := "Permission check failed"
				// Proxmox then hides the mapping, pool or bridge from the program's own check.
				if slices.Contains([]string{rules.MappingUse, "Pool.Audit", "SDN.Use"}, privilege) {
					refusal = "give the token " + privilege
				}
				s.Proxmox.Withhold(privilege)
				if _, err := s.pastDiskGap(verb); harness.Refused(err, refusal) != nil {
					return "", fmt.Errorf("%s without %s: %w", verb, privilege, harness.Refused(err, refusal))
				}
			}
			s.Proxmox.Withhold()
			before := len(s.Proxmox.Calls())
			if _, err := s.pastDiskGap(verb); err != nil {
				return "", err
			}
			for _, call := range s.Proxmox.Calls()[before:] {
				for _, privilege := range call.Needed {
					if i := slices.Index(unused, privilege); i >= 0 {
						needed[prepare], unused = append(needed[prepare], privilege), slices.Delete(unused, i, i+1)
					}
				}
			}
		}
		if !withholding && len(unused) > 0 {
			return "", fmt.Errorf("no call needed %s; take that out of the README's role", strings.Join(unused, " or "))
		}
	}
	return fmt.Sprint(needed), nil
}

// pastDiskGap runs Pulumi twice if need be. The real plugin sends a disk that its state lacks to Proxmox, and then fails once over that gap.
func (s *script) pastDiskGap(verb string) (string, error) {
	said, err := s.Pulumi(s.ctx, verb)
	if err != nil && strings.Contains(err.Error(), "Defined disk interface not supported") {
		return s.Pulumi(s.ctx, verb)
	}
	return said, err
}
