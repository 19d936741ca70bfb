package doctor

import (
	"errors"
	"fmt"

	preflight "coldstart/internal/plan"
	"coldstart/internal/settings"
)

// wrongBackend ends the advice on anything that is already there.
const wrongBackend = "If it is this stack's own, you are using the wrong state backend: check `pulumi whoami -v`"

// stackFile reports what the next update would refuse without contacting anything.
func (e *evaluation) stackFile() {
	next := "do that, in " + settings.FileName(e.s.Stack) + " where it is a setting; `pulumi up` refuses until then"
	problems := e.s.Placeholders()
	_, err := preflight.Judge(e.s, e.Memory)
	var joined interface{ Unwrap() []error }
	if errors.As(err, &joined) {
		for _, refusal := range joined.Unwrap() {
			problem := settings.Problem{Key: "stack", Message: refusal.Error()}
			errors.As(refusal, &problem)
			problems = append(problems, problem)
		}
	}
	for _, p := range problems {
		e.fail(Settings, p.Key, p.Error(), next)
	}
	if e.Proxmox == nil && len(e.s.VMs()) > 0 {
		e.unsure(ProxmoxAccess, "proxmox.endpoint", "Proxmox and the addresses were not checked", "set proxmox.endpoint and proxmoxToken, then run this again")
	}
}

// arrivals reports the existing machines that the next update could not add.
func (e *evaluation) arrivals() {
	for _, n := range preflight.Nodes(e.s) {
		if fault, remedy := e.Inspections[n.Name].Advice(e.s, n); fault != "" {
			if built := e.Memory.Machines[n.Name].Identity; built != nil {
				remedy = fmt.Sprintf("set %s.generation back to %d, unless you have reinstalled it or it has left the cluster. Otherwise: %s", n.Key, built.Generation, remedy)
			}
			e.fail(ExistingMachine, n.Name, excerpt(fault), remedy)
		}
	}
}

func (e *evaluation) addresses() {
	if e.AnsweringErr != nil {
		e.unsure(AddressInUse, "network", "cannot tell whether the addresses are free: "+e.AnsweringErr.Error(), "fix that, then run this again")
	}
	for _, claim := range e.Answering {
		e.fail(AddressInUse, claim.Key, fmt.Sprintf("%s is already in use", claim.Address),
			fmt.Sprintf("free it, or pick another for %s. %s", claim.Key, wrongBackend))
	}
}

// unfinished reports a stack whose state is behind its settings.
func (e *evaluation) unfinished() {
	var unjoined []string
	for _, n := range e.s.Nodes() {
		if history := e.Memory.Cluster; !history.Joined(n.Name, n.Generation) || history.Nodes[n.Name].Unfinished {
			unjoined = append(unjoined, n.Name)
		}
	}
	switch {
	case e.Memory.Cluster.Restores.Unfinished():
		e.fail(UnfinishedUpdate, "state", "a restore of etcd has begun and not finished, so servers may be stopped or blank",
			"unless it is still running, run `coldstart restore etcd SNAPSHOT --stack "+e.s.Stack+"` again")
	case len(e.Pending) > 0:
		e.warn(UnfinishedUpdate, "state", "an update is running, or was killed, at "+some(e.Pending),
			"if none is running, run `pulumi cancel`, then `pulumi stack export | pulumi stack import`, then `pulumi up`")
	case e.LastUp.Result == "failed":
		e.warn(UnfinishedUpdate, "state", "the last `pulumi up`, begun at "+e.LastUp.StartTime.Format("2006-01-02 15:04 MST")+", failed or was refused",
			"mend what it and any other finding report, and run `pulumi up`")
	case len(unjoined) > 0:
		e.warn(UnfinishedUpdate, "state", "no update has finished with "+some(unjoined), "run `pulumi up`")
	case e.Kubeconfig == nil:
		e.warn(UnfinishedUpdate, "state", "the last update did not run to its end, so the stack has no kubeconfig", "run `pulumi up`")
	}
	if e.LastUpErr != nil {
		e.unsure(UnfinishedUpdate, "state", "cannot tell how the last update ended: "+excerpt(e.LastUpErr.Error()), "see `pulumi stack history`")
	}
	for _, name := range e.s.Remove {
		if past := e.Memory.Machines[name]; past.IsExisting() {
			e.warn(UnfinishedUpdate, name, name+" is to be removed, but no update has finished with that", "run `pulumi up`")
		} else if past.Exists && past.Identity != nil {
			e.warn(UnfinishedUpdate, name, fmt.Sprintf("%s is to be removed, but its VM %d has not been deleted", name, past.Identity.ID),
				"run `pulumi up`, which deletes it once it has left the cluster")
		}
	}
	if e.s.Recovery.HoldApps {
		e.warn(UnfinishedUpdate, "recovery.holdApps", "the app tiers are held until their volumes have been restored",
			"run `coldstart restore volumes --stack "+e.s.Stack+"`. Do not resume them by hand: they would start on empty volumes")
	}
}
