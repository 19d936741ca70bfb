package recovery

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"coldstart/components/record"
	"coldstart/internal/live"
	preflight "coldstart/internal/plan"
	"coldstart/internal/settings"
)

// RestoreEtcd puts the cluster back to a snapshot: a file, a name or Latest. It
// builds blank VMs for the nodes that Proxmox no longer has.
func (s *Session) RestoreEtcd(ctx context.Context, source string) error {
	scratch, err := os.CreateTemp("", "coldstart-snapshot-")
	if err != nil {
		return err
	}
	defer os.Remove(scratch.Name())
	defer scratch.Close()
	snapshot, err := s.obtain(ctx, source, scratch)
	if err != nil {
		return unchanged(err)
	}
	request := record.Restore{ID: time.Now().UTC().Format("20060102-150405"), File: snapshot.File, SHA256: snapshot.SHA256}

	// The plan supposes that the unreachable nodes are gone. Proxmox is asked once it is agreed.
	unreachable := s.unreachableNodes(ctx)
	plan, _, err := judgeRestore(s.Settings, s.Memory, request, unreachable)
	if err != nil {
		return unchanged(err)
	}
	if err := s.Confirm(describeRestore(s.CLI.Stack, snapshot, plan)); err != nil {
		return err
	}
	if err := s.refresh(ctx, s.mayBeLost(plan)); err != nil {
		return fmt.Errorf("%w\nNothing was stopped. If a Proxmox host is dead, run `coldstart restore forget-host` first", err)
	}
	_, generations, err := judgeRestore(s.Settings, s.Memory, request, nil)
	if err := cmp.Or(requireGone(s.Settings, s.Memory, unreachable), err); err != nil {
		return fmt.Errorf("nothing was stopped:\n%w", err)
	}
	for _, key := range slices.Sorted(maps.Keys(generations)) {
		if err := s.CLI.Set(ctx, key, strconv.Itoa(generations[key])); err != nil {
			return err
		}
	}
	if err := s.carryOut(ctx, request); err != nil {
		return fmt.Errorf("%w\nThe restore has not finished. Put the cause right, and run this command again", err)
	}
	s.sayf("Restored %s. Commit %s if it changed, and refresh the kit: coldstart kit write --stack %s", snapshot.Name, settings.FileName(s.CLI.Stack), s.CLI.Stack)
	return nil
}

func unchanged(err error) error { return fmt.Errorf("refused, and nothing was changed:\n%w", err) }

func (s *Session) obtain(ctx context.Context, source string, scratch *os.File) (Copy, error) {
	if err := s.requireCluster(); err != nil {
		return Copy{}, err
	}
	info, err := os.Stat(source)
	switch isFile := err == nil && info.Mode().IsRegular(); {
	case source == Latest, !isFile && filepath.Base(source) == source:
		return s.Fetch(ctx, source, scratch)
	case !isFile:
		return Copy{}, fmt.Errorf("%s is not a file", source)
	}
	file, err := os.Open(source)
	if err != nil {
		return Copy{}, err
	}
	defer file.Close()
	var local catalogue
	local.add(source, filepath.Base(source), info.Size(), info.ModTime())
	found := Copy{Snapshot: local[0]}
	if found.SHA256, err = s.verify(file, source); err != nil {
		return Copy{}, err
	}
	found.File, err = filepath.Abs(source) // Pulumi runs in the project's folder
	return found, err
}

// isBlank is true of a VM whose first boot no update has seen. The next update waits for it.
func (s *Session) isBlank(node string) bool {
	past, firstBoot := s.Memory.Machines[node], s.Snapshot[record.Cluster+"/"+node+"/first-boot"]
	return past.Exists && (past.Identity == nil || firstBoot.When("generation") != strconv.Itoa(past.Identity.Generation))
}

// unreachableNodes returns why each node that has booted cannot be logged in to.
func (s *Session) unreachableNodes(ctx context.Context) map[string]error {
	unreachable := map[string]error{}
	booted := slices.DeleteFunc(s.Settings.Nodes(), func(n settings.Node) bool { return s.Memory.Machines[n.Name].Identity == nil || s.isBlank(n.Name) })
	for _, a := range s.askAll(ctx, booted, "true", nil) {
		if a.err != nil {
			unreachable[a.node.Name] = a.err
		}
	}
	return unreachable
}

// mayBeLost picks what to ask Proxmox about: the VMs that are blank or that the user has agreed to lose, and
// the images for their successors. No other VM is refreshed, so nothing that a refresh finds can get it replaced.
func (s *Session) mayBeLost(plan preflight.Plan) func(live.URN) bool {
	vms := map[string]bool{}
	for name := range s.Memory.Machines {
		named := func(d record.Departure) bool { return d.Name == name }
		if s.isBlank(name) || slices.ContainsFunc(slices.Concat(plan.Replaced, plan.Removed), named) {
			vms[record.Cluster+"/"+name+"/vm"] = true
		}
	}
	return func(urn live.URN) bool {
		return len(vms) > 0 && isOnProxmox(urn) && (urn.Type() != record.VMType || vms[urn.Name()])
	}
}

// judgeRestore returns the plan and the generations to raise, by key, or what the program
// would refuse. It takes the VMs of the nodes in gone to be lost.
func judgeRestore(s *settings.Settings, memory preflight.Memory, request record.Restore, gone map[string]error) (preflight.Plan, map[string]int, error) {
	memory.Machines, memory.Cluster = maps.Clone(memory.Machines), memory.Cluster.Restoring(request)
	edited, generations := *s, map[string]int{}
	edited.Servers, edited.Workers = slices.Clone(s.Servers), slices.Clone(s.Workers)
	for key, nodes := range map[string][]settings.Node{"servers": edited.Servers, "workers": edited.Workers} {
		for i, n := range nodes {
			past := memory.Machines[n.Name]
			if past.Identity == nil || past.IsExisting() || past.Exists && gone[n.Name] == nil {
				continue
			}
			past.Exists = false
			memory.Machines[n.Name] = past
			if n.Generation <= past.Identity.Generation {
				nodes[i].Generation = past.Identity.Generation + 1
				generations[fmt.Sprintf("%s[%d].generation", key, i)] = nodes[i].Generation
			}
		}
	}
	plan, err := preflight.Judge(&edited, memory)
	return plan, generations, err
}

// requireGone refuses to leave a machine with the old etcd on it where it could wake up.
func requireGone(s *settings.Settings, memory preflight.Memory, unreachable map[string]error) (err error) {
	replaced := map[string]bool{}
	for _, n := range s.Nodes() {
		past := memory.Machines[n.Name]
		replaced[n.Name] = past.Identity != nil && n.Generation > past.Identity.Generation
	}
	for _, name := range slices.Sorted(maps.Keys(memory.Machines)) {
		willGo, listed := replaced[name]
		switch {
		case !memory.Machines[name].Exists || willGo:
		case memory.Machines[name].IsExisting():
			if unreachable[name] != nil {
				err = errors.Join(err, fmt.Errorf("%s does not answer, and is an existing machine. Start it; or reinstall it and raise its generation; "+
					"or move its name to remove (%w)", name, unreachable[name]))
			}
		case !listed:
			err = errors.Join(err, fmt.Errorf("%s is no longer listed, but Proxmox still has its VM. Delete it there, or list it again until the restore is done", name))
		case unreachable[name] != nil:
			err = errors.Join(err, fmt.Errorf("%s does not answer, but Proxmox still has its VM. Start it; or, to get a blank one, delete it there (%w)", name, unreachable[name]))
		}
	}
	return err
}

func describeRestore(stack string, snapshot Copy, plan preflight.Plan) string {
	text := fmt.Sprintf("This reboots every node of %s, which stops every app, and puts etcd back to\n  %s, taken %s.\n"+
		"Every change to Kubernetes objects since then is undone. Data in volumes is not touched.",
		stack, snapshot.Name, snapshot.Taken.Format("2006-01-02 15:04 MST"))
	for _, n := range plan.Nodes {
		switch {
		case !plan.Replaces(n.Name):
		case n.Existing:
			text += fmt.Sprintf("\n%s joins as a blank machine, since the stack file has raised its generation.", n.Name)
		default:
			text += fmt.Sprintf("\n%s gets a blank VM, if Proxmox no longer has its own or the stack file has raised its generation.", n.Name)
		}
	}
	for _, d := range plan.Removed {
		text += fmt.Sprintf("\n%s is removed, as the stack file asks.", d.Name)
	}
	for _, line := range plan.Snapshots.Summary() {
		text += "\nThe restore will " + line + "."
	}
	return text
}

func (s *Session) carryOut(ctx context.Context, request record.Restore) error {
	text, err := json.Marshal(request)
	if err != nil {
		return err
	}
	pulumi := s.CLI
	pulumi.Env = []string{record.RestoreVariable + "=" + string(text)}
	s.sayf("Restoring etcd, and joining the nodes to it.")
	if err := pulumi.Up(ctx, s.Out); err != nil {
		return err
	}
	if err := s.ReadState(ctx); err != nil {
		return err
	}
	// The snapshot has the keys, variables and tiers of its own time. Cilium's release is Flux's to mend.
	s.sayf("Bringing Flux's keys, variables and tiers up to date.")
	if err := s.refresh(ctx, func(urn live.URN) bool {
		return strings.HasPrefix(urn.Type(), "kubernetes:") && !strings.HasPrefix(urn.Type(), "kubernetes:helm.sh/")
	}); err != nil {
		return err
	}
	return pulumi.Up(ctx, s.Out)
}

// refresh reads the wanted resources again, and no others.
func (s *Session) refresh(ctx context.Context, wanted func(live.URN) bool) error {
	var urns []string
	for _, urn := range s.URNs {
		if wanted(urn) {
			urns = append(urns, string(urn))
		}
	}
	if err := s.CLI.Refresh(ctx, s.Out, urns); err != nil {
		return err
	}
	return s.ReadState(ctx)
}
