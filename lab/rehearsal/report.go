package rehearsal

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"coldstart/lab/cluster"
	"coldstart/lab/harness"
	"coldstart/lab/internal/images"
	"coldstart/lab/internal/progress"
)

// Report is report.json.
type Report struct {
	Stack    string           `json:"stack"`
	Passed   bool             `json:"passed"`
	Error    string           `json:"error,omitempty"`
	Seconds  float64          `json:"seconds"`
	Steps    []progress.Step  `json:"steps"`
	Failover *Failover        `json:"failover,omitempty"`
	Timeline cluster.Timeline `json:"timeline"`
	Parts    []cluster.Part   `json:"parts"`
	// Workloads are listed only on real k3s.
	Workloads []Workload `json:"workloads,omitempty"`
}

// Failover is how long the exported kubeconfig was dead. It times kube-vip or its
// stand-in, as Parts says, under the manifest's lease settings.
type Failover struct {
	From         string  `json:"from"`
	To           string  `json:"to"`
	Seconds      float64 `json:"seconds"`
	LimitSeconds float64 `json:"limitSeconds"`
}

func parts(o harness.Options) []cluster.Part {
	plugin := func(name, note string) cluster.Part {
		if path := o.Real[name]; path != "" {
			return cluster.Part{Name: name + " plugin", Real: true, Note: path}
		}
		return cluster.Part{Name: name + " plugin", Note: note}
	}
	vip := cluster.Part{Name: "kube-vip", Note: "takes the real Lease and moves the real address"}
	if o.IsReal("kube-vip") {
		vip.Real, vip.Note = true, o.Real["kube-vip"]
	}
	if o.RealK3s {
		vip.Note = "as pods"
	}
	_, helm := o.Registry.Find(images.HelmController)
	return append([]cluster.Part{
		{Name: "Pulumi, Go language host, Kubernetes provider", Real: true, Note: "running the unchanged program"},
		{Name: "node scripts, sshd, sudo, routing", Real: true, Note: "in namespaces, at the stack's addresses"},
		{Name: "Proxmox", Note: "its HTTP API, with the README's role; makes namespaces, not VMs"},
		plugin("proxmoxve", "images and VMs"),
		plugin("command", "real SSH"),
		{Name: "systemd, apt, modules, disks", Note: "shims that act on the real units and files"},
		vip,
	}, cluster.Parts(cluster.Level{K3s: o.RealK3s, Cilium: o.RealCilium, HelmController: helm})...)
}

func (r *Report) finish(steps []progress.Step, took time.Duration, err error) {
	r.Steps, r.Seconds, r.Passed = steps, progress.Seconds(took), err == nil
	if err != nil {
		r.Error = err.Error()
	}
}

func (r *Report) print(out io.Writer, dir string) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(format string, args ...any) { _, _ = fmt.Fprintf(table, format+"\n", args...) }
	row("")
	for _, kind := range []string{"real", "stand-in"} {
		for _, part := range r.Parts {
			if part.Real == (kind == "real") {
				row("%s\t%s\t%s", kind, part.Name, part.Note)
			}
		}
	}
	for _, w := range r.Workloads {
		row("%s\t%s/%s\t%s", w.Runs, w.Namespace, w.Name, w.Image)
	}
	row("")
	for _, step := range r.Steps {
		row("%s %s\t%6.1f s", progress.Mark(step.Passed), step.Name, step.Seconds)
	}
	verdict := "passed"
	if !r.Passed {
		verdict = "failed"
		row("\n%s", r.Error)
	}
	row("\nThe rehearsal of %s %s in %.0f s. The report, state and logs are in %s.", r.Stack, verdict, r.Seconds, dir)
	_ = table.Flush()
}
