// Package rehearsal takes a stack from nothing to every tier Ready and back to
// nothing, and checks the project's promises on the way.
package rehearsal

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"coldstart/internal/settings"
	"coldstart/lab/cluster"
	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/progress"
)

// Role is the name under which the lab's binary rehearses, in the sandbox.
const Role = "lab-rehearsal"

// ShellArgument asks Run for a shell in place of the steps that take the cluster apart.
const ShellArgument = "shell"

// failoverMargin is what the VIP may take to move, beyond the lease.
const failoverMargin = 10 * time.Second

type rehearsal struct {
	*harness.Lab
	report Report
}

type step struct {
	name string
	run  func(context.Context) error
}

// Run is the process behind Role.
func Run(args []string) error {
	o, rest, err := harness.ParseOptions(args)
	if err != nil {
		return err
	}
	ctx, out, start := context.Background(), progress.New(os.Stdout), time.Now()
	r := &rehearsal{report: Report{Stack: o.Stack, Parts: parts(o)}}
	err = out.Step("set up the lab", func() (err error) {
		r.Lab, err = harness.Start(ctx, o, out)
		return err
	})
	shell := slices.Contains(rest, ShellArgument) && err == nil
	if err == nil {
		for _, s := range r.steps(shell) {
			if err = out.Step(s.name, func() error { return s.run(ctx) }); err != nil {
				break
			}
		}
	}
	r.report.finish(out.Steps(), time.Since(start), err)
	r.report.print(os.Stdout, o.Out)
	if failed := harness.WriteJSON(filepath.Join(o.Out, "report.json"), r.report); failed != nil {
		return failed
	}
	if shell {
		if failed := r.Shell(ctx); failed != nil {
			return failed
		}
	}
	if err != nil {
		return proc.ExitError(1)
	}
	return nil
}

func (r *rehearsal) steps(keep bool) []step {
	steps := []step{
		{"preview from empty state", r.previewEmpty},
		{"up onto an address in use is refused", r.refuseAddressInUse},
		{"up, until every tier is Ready", r.up},
		{"the servers are one etcd cluster", r.checkEtcd},
		{"the platform works", r.checkPlatform},
		{"a second preview has no changes", r.previewAgain},
		{"a preview after pulumi refresh has no changes", r.previewRefreshed},
	}
	if r.RealK3s {
		steps = append(steps, step{"kube-vip, CoreDNS and Flux run in real containers", r.listWorkloads})
	}
	if !keep {
		if slices.ContainsFunc(r.Settings.Nodes(), func(n settings.Node) bool { return n.Protect }) {
			steps = append(steps, step{"up with protect: false", r.unprotect})
		}
		steps = append(steps, step{"a plain destroy is refused", r.refuseDestroy})
		if len(r.Settings.Servers) > 1 {
			steps = append(steps, step{"the VIP outlives its holder", r.failOver})
		}
		steps = append(steps, step{"destroy", r.destroy})
	}
	return append(steps, step{"no secret is in a log or in plain state", r.findLeaks})
}

func (r *rehearsal) expectVMs(want int) error {
	running := 0
	guests := r.Proxmox.Guests()
	for _, guest := range guests {
		if guest.Running() {
			running++
		}
	}
	if len(guests) != want || running != want {
		return fmt.Errorf("there are %d VMs, %d of them running, and should be %d", len(guests), running, want)
	}
	return nil
}

func (r *rehearsal) previewEmpty(ctx context.Context) error {
	_, err := r.Pulumi(ctx, "preview")
	return cmp.Or(err, r.expectVMs(0))
}

func (r *rehearsal) refuseAddressInUse(ctx context.Context) error {
	vms := r.Settings.VMs()
	if len(vms) == 0 {
		r.Progress.Notef("nothing to try: every node is an existing machine")
		return nil
	}
	address := vms[0].Address
	stranger, err := r.Occupy(address)
	if err != nil {
		return err
	}
	// An up that is not refused would wait out its timeouts on the stranger's machine.
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for len(r.Proxmox.Guests()) == 0 && proc.Sleep(ctx, time.Second) {
		}
		stop()
	}()
	_, err = r.Pulumi(ctx, "up")
	return cmp.Or(r.expectVMs(0), harness.Refused(err, address.String(), "in use"), stranger.Delete())
}

func (r *rehearsal) up(ctx context.Context) error {
	err := r.Converge(ctx)
	if timeline, unreadable := cluster.ReadTimeline(r.ClusterDir()); unreadable == nil {
		r.report.Timeline = timeline
	}
	if err != nil {
		return err
	}
	state, err := r.export(ctx)
	return cmp.Or(err, os.WriteFile(filepath.Join(r.Out, "state.json"), []byte(state), 0o644))
}

func (r *rehearsal) export(ctx context.Context) (string, error) {
	return proc.Output(r.Command(ctx, "pulumi", "stack", "export"))
}

func (r *rehearsal) checkEtcd(context.Context) error {
	id, err := r.CheckEtcd()
	if err == nil {
		r.Progress.Notef("%d voting members in cluster %s", len(r.Settings.Servers), id)
	}
	return err
}

func (r *rehearsal) checkPlatform(ctx context.Context) error {
	config, err := r.Config()
	if err != nil {
		return err
	}
	for _, check := range cluster.Checks(r.ClusterDir(), r.Settings) {
		detail, failed := check.Run(ctx, config)
		r.Progress.Notef("%s %s: %s", progress.Mark(failed == nil), check.Name, detail)
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", check.Name, failed))
		}
	}
	return err
}

func (r *rehearsal) previewAgain(ctx context.Context) error {
	_, err := r.Pulumi(ctx, "preview", "--expect-no-changes", "--diff")
	return err
}

func (r *rehearsal) previewRefreshed(ctx context.Context) error {
	if _, err := r.Pulumi(ctx, "refresh"); err != nil {
		return err
	}
	return r.previewAgain(ctx)
}

func (r *rehearsal) refuseDestroy(ctx context.Context) error {
	before, err := r.countResources(ctx)
	_, refusal := r.Pulumi(ctx, "destroy")
	return cmp.Or(err, r.expectVMs(len(r.Settings.VMs())), harness.Refused(refusal, "protect"), r.expectResources(ctx, before))
}

func (r *rehearsal) unprotect(ctx context.Context) error {
	edits := []string{"nodeDefaults.protect=false"}
	for list, nodes := range map[string][]settings.Node{"servers": r.Settings.Servers, "workers": r.Settings.Workers} {
		for i := range nodes {
			edits = append(edits, fmt.Sprintf("%s[%d].protect=", list, i))
		}
	}
	if err := r.EditStack(edits...); err != nil {
		return err
	}
	_, err := r.Pulumi(ctx, "up")
	return err
}

// failOver takes its limit from the Lease, which kube-vip wrote from its manifest.
func (r *rehearsal) failOver(ctx context.Context) error {
	var lease coordinationv1.Lease
	if err := r.Get(ctx, "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/plndr-cp-lock", &lease); err != nil {
		return err
	}
	limit := time.Duration(*lease.Spec.LeaseDurationSeconds)*time.Second + failoverMargin
	before := r.VIPHolders()
	start := time.Now()
	for _, holder := range before {
		holder.Kill()
	}
	// It waits well past the limit, so that a slow move is measured and not just missed.
	if err := proc.Wait(ctx, "the exported kubeconfig to work again", 3*limit, func() error { return r.Ping(ctx) }); err != nil {
		return err
	}
	took, after := time.Since(start), r.VIPHolders()
	if len(before) != 1 || len(after) != 1 {
		return fmt.Errorf("%d machines held the VIP, and then %d", len(before), len(after))
	}
	holder, next := before[0].Name(), after[0].Name()
	r.report.Failover = &Failover{From: holder, To: next, Seconds: progress.Seconds(took), LimitSeconds: limit.Seconds()}
	timed := "the kube-vip stand-in"
	if r.IsReal("kube-vip") {
		timed = "the real kube-vip"
	}
	r.Progress.Notef("killed %s; %s answered after %.1f s, of %s allowed (this times %s)", holder, next, took.Seconds(), limit, timed)
	if took > limit {
		return fmt.Errorf("the kubeconfig was dead for %.1f s, more than %s", took.Seconds(), limit)
	}
	return nil
}

func (r *rehearsal) destroy(ctx context.Context) error {
	_, unprotectErr := r.Pulumi(ctx, "state", "unprotect", "--all", "--yes")
	_, err := r.Pulumi(ctx, "destroy")
	return cmp.Or(unprotectErr, err, r.expectResources(ctx, 0), r.expectVMs(0))
}

// countResources leaves out the components, which hold nothing. A destroy that is refused drops those that have no children.
// It also drops the backups' probe, which comes after the protection, and which the next update simply runs again.
func (r *rehearsal) countResources(ctx context.Context) (int, error) {
	type resource struct {
		URN    string
		Custom bool
	}
	var state struct {
		Deployment struct{ Resources []resource }
	}
	text, err := r.export(ctx)
	err = cmp.Or(err, json.Unmarshal([]byte(text), &state))
	return len(slices.DeleteFunc(state.Deployment.Resources, func(r resource) bool { return !r.Custom || strings.HasSuffix(r.URN, "/backup-probe") })), err
}

func (r *rehearsal) expectResources(ctx context.Context, want int) error {
	count, err := r.countResources(ctx)
	if err == nil && count != want {
		err = fmt.Errorf("the state has %d resources, and should have %d", count, want)
	}
	return err
}

func (r *rehearsal) findLeaks(context.Context) error {
	count, err := r.FindLeaks()
	r.Progress.Notef("searched for %d secrets, k3s's tokens among them", count)
	return err
}
