//go:build linux

package drills

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"coldstart/internal/kit"
	"coldstart/internal/settings"
	"coldstart/lab/cluster"
	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{
		Name:  "doctor",
		Claim: "the doctor finds a failed update, a Cilium agent pointed at a node, a stuck tier, a lost member and a k3s that never starts, and is silent on a healthy cluster",
		Setup: dayTwo,
		Run:   intact(doctorDrill),
	})
}

func doctorDrill(ctx context.Context, l *harness.Lab) error {
	if err := doctorOnFailedUpdate(ctx, l); err != nil {
		return err
	}
	before, err := l.Export(ctx)
	if err != nil {
		return err
	}
	for _, part := range []drillFunc{doctorOnHealth, doctorOnWrongBackend, doctorOnCilium, doctorOnStuckTier, doctorOnLostServers, doctorOnFailingServers} {
		if err := part(ctx, l); err != nil {
			return err
		}
		if err := (doctorCall{}).comesToFind(ctx, l, nil); err != nil {
			return fmt.Errorf("after the repair: %w", err)
		}
	}
	if after, err := l.Export(ctx); err != nil || after != before {
		return cmp.Or(err, errors.New("the stack's state has changed"))
	}
	return os.Remove(filepath.Join(l.Dir, kit.ReceiptFile(l.Stack)))
}

// doctorOnFailedUpdate has an update refused and deletes cluster-vars, then does what the doctor advises.
func doctorOnFailedUpdate(ctx context.Context, l *harness.Lab) error {
	const target = "**::cluster/flux-vars"
	call, unpushed := doctorCall{ignore: []string{"recovery-kit", "stuck-tier"}}, filepath.Join(l.Dir, "gitops", "unpushed.txt")
	return steps(
		func() error { return os.WriteFile(unpushed, nil, 0o644) },
		func() error { return errors.Join(harness.Refused(l.Up(ctx))("unpushed.txt"), os.Remove(unpushed)) },
		kubectlStep(ctx, l, "-n", "flux-system", "delete", "configmap/cluster-vars"),
		func() error {
			_, err := call.finds(ctx, l, map[string]string{
				"unfinished-update state":   "failed or was refused",
				"cluster-vars cluster-vars": "`pulumi refresh --target '" + target + "'`, then `pulumi up`",
			})
			return err
		},
		func() error {
			_, err := l.Pulumi(ctx, "refresh", "--yes", "--skip-preview", "--target", target)
			return err
		},
		func() error { return apply(ctx, l) },
		func() error { return doctorCall{ignore: []string{"recovery-kit"}}.comesToFind(ctx, l, nil) },
	)
}

func doctorOnHealth(ctx context.Context, l *harness.Lab) error {
	d, err := doctorCall{}.finds(ctx, l, map[string]string{"recovery-kit kit": "coldstart kit write"})
	if err != nil {
		return err
	}
	// Silence must come from having checked.
	holder, err := l.VIPHolder()
	if o, s := d.Observed, l.Settings; err != nil || !slices.Equal(o.VIPHolders, []string{holder}) || len(o.EtcdMembers) != len(s.Servers) ||
		len(o.Certificates) != len(s.Servers)+1 || len(o.CiliumHosts) != len(s.Nodes()) || o.Tiers == 0 {
		return cmp.Or(err, fmt.Errorf("%s holds the VIP, and the doctor observed %+v", holder, o))
	}
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	if _, err := proc.Output(exec.CommandContext(ctx, "coldstart", "--dir", l.Dir, "kit", "write", filepath.Join(os.TempDir(), "doctor.kit"),
		"--recipient", key.Recipient().String(), "--stack", l.Stack)); err != nil {
		return err
	}
	return doctorIsSilent(ctx, l)
}

// doctorOnWrongBackend shows the cluster to a stack with no state, to which every id and address is taken.
func doctorOnWrongBackend(ctx context.Context, l *harness.Lab) error {
	stackFile, errRead := l.ReadStack()
	empty, err := os.MkdirTemp("", "backend")
	if err := errors.Join(errRead, err); err != nil {
		return err
	}
	call := doctorCall{env: []string{"PULUMI_BACKEND_URL=file://" + empty}}
	create := exec.CommandContext(ctx, "pulumi", "stack", "init", l.Stack, "--no-select", "--non-interactive", "--cwd", l.Dir)
	create.Env = append(os.Environ(), call.env...)
	if _, err := proc.Output(create); err != nil {
		return err
	}
	const advice = "wrong state backend"
	want := map[string]string{"address-in-use network.vip": advice}
	for list, nodes := range map[string][]settings.Node{"servers": l.Settings.Servers, "workers": l.Settings.Workers} {
		for i, n := range nodes {
			want[fmt.Sprintf("vm-id-in-use %s[%d].vmId", list, i)], want[fmt.Sprintf("address-in-use %s[%d].address", list, i)] = n.Name, advice
		}
	}
	_, err = call.finds(ctx, l, want)
	return errors.Join(err, l.WriteStack(stackFile))
}

// doctorOnCilium leaves one pod with a server's address under a DaemonSet that is
// right, and on another node a process whose pod is right too.
func doctorOnCilium(ctx context.Context, l *harness.Lab) error {
	s := l.Settings
	node, worker, wrong := s.Servers[1].Name, s.Workers[0].Name, s.Servers[0].Address.String()
	var failure error
	kubectl := func(args ...string) (out string) {
		if failure == nil {
			out, failure = l.Kubectl(ctx, append([]string{"-n", "kube-system"}, args...)...)
		}
		return out
	}
	agent := []string{"pod", "-l", "k8s-app=cilium", "--field-selector", "spec.nodeName=" + node}
	strategy := kubectl("get", "daemonset/cilium", "-o", "jsonpath={.spec.updateStrategy}")
	kubectl("patch", "daemonset/cilium", "-p", `{"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": null}}}`)
	kubectl("set", "env", "daemonset/cilium", "KUBERNETES_SERVICE_HOST="+wrong)
	kubectl(append([]string{"delete"}, agent...)...)
	if err := proc.Wait(ctx, "the misdirected agent", time.Minute, func() error {
		if pod := kubectl(slices.Concat([]string{"get"}, agent, []string{"-o", "jsonpath={.items[*].spec.containers[*].env}"})...); failure == nil && !strings.Contains(pod, wrong) {
			return errors.New("it has not started")
		}
		return nil
	}); err != nil {
		return err
	}
	kubectl("set", "env", "daemonset/cilium", "KUBERNETES_SERVICE_HOST="+s.Network.VIP.String())
	pid, err := l.Exec(worker, "bash", "-c",
		`ln -sf "$(type -P sleep)" /tmp/cilium-agent; KUBERNETES_SERVICE_HOST=$0 /tmp/cilium-agent 600 >/dev/null 2>&1 & echo $!`, wrong)
	if err := cmp.Or(failure, err); err != nil {
		return err
	}

	if err := (doctorCall{}).comesToFind(ctx, l, map[string]string{
		"cilium-endpoint " + node:   "kubectl -n kube-system delete " + strings.Join(agent, " "),
		"cilium-endpoint " + worker: "if " + s.Servers[0].Name + " went down",
	}); err != nil {
		return err
	}
	kubectl(append([]string{"delete"}, agent...)...)
	kubectl("patch", "daemonset/cilium", "-p", `{"spec": {"updateStrategy": `+strategy+`}}`)
	_, err = l.Exec(worker, "bash", "-c", `kill "$0"`, strings.TrimSpace(pid))
	return cmp.Or(failure, err)
}

func doctorOnStuckTier(ctx context.Context, l *harness.Lab) error {
	const image = "registry.example.com/unwell:1.0.0"
	setVariable := func(value string) error {
		_, err := l.Kubectl(ctx, "-n", "flux-system", "patch", "configmap/cluster-vars", "-p", `{"data": {"BY_HAND": `+value+`}}`)
		return err
	}
	config, err := l.Config()
	if err != nil {
		return err
	}
	apps := definitions{"unwell": "image: " + image + "\n"}
	if err := errors.Join(cluster.CrashImage(ctx, config, image, true), setVariable(`"1"`)); err != nil {
		return err
	}
	if _, err := apps.commit(ctx, l); err != nil {
		return err
	}
	if err := (doctorCall{}).comesToFind(ctx, l, map[string]string{
		"stuck-tier apps-wave-0":    "CrashLoopBackOff",
		"cluster-vars cluster-vars": "BY_HAND",
	}); err != nil {
		return err
	}
	// The later waves must be held up, or naming only the first shows nothing.
	if _, err := l.Kubectl(ctx, "-n", "flux-system", "wait", "--for=condition=Ready=False", "kustomization/apps-wave-1", "--timeout=30s"); err != nil {
		return err
	}
	return errors.Join(setVariable("null"), cluster.CrashImage(ctx, config, image, false), apps.removal().deploy(ctx, l))
}

// doctorOnLostServers cuts the power of the VIP's holder, and then of a second server.
func doctorOnLostServers(ctx context.Context, l *harness.Lab) error {
	first, err := l.VIPHolder()
	if err := cmp.Or(err, l.Kill(first)); err != nil {
		return err
	}
	second := l.Settings.Servers[slices.IndexFunc(l.Settings.Servers, func(n settings.Node) bool { return n.Name != first })].Name
	lost := map[string]string{"etcd-member " + first: "is stopped. 2 of 3 members are healthy"}
	// Flux's pods may have been on that server. The doctor first runs while the VIP is still moving.
	if _, err := (doctorCall{ignore: []string{"flux-controller", "vip-holder", "api-access"}}).finds(ctx, l, lost); err != nil {
		return err
	}
	if err := (doctorCall{ignore: []string{"flux-controller"}}).comesToFind(ctx, l, lost); err != nil {
		return err
	}
	if err := l.Kill(second); err != nil {
		return err
	}
	if err := (doctorCall{}).comesToFind(ctx, l, map[string]string{
		"etcd-quorum etcd": "1 of 3 members answer", "etcd-member " + first: "qm start", "etcd-member " + second: "qm start",
	}); err != nil {
		return err
	}
	return l.PowerOn(first, second)
}

// doctorOnFailingServers gives every server a configuration that k3s cannot read.
func doctorOnFailingServers(ctx context.Context, l *harness.Lab) error {
	everywhere := func(script string) (err error) {
		for _, n := range l.Settings.Servers {
			_, failed := l.Exec(n.Name, "sh", "-c", script+" && systemctl restart --no-block k3s", "/etc/rancher/k3s/config.yaml.d/broken.yaml")
			err = errors.Join(err, failed)
		}
		return err
	}
	want := map[string]string{"etcd-quorum etcd": "on no server"}
	for _, n := range l.Settings.Servers {
		want["etcd-member "+n.Name] = "restarts. Its journal says"
	}
	if err := everywhere(`echo [ >"$0"`); err != nil {
		return err
	}
	return errors.Join(doctorCall{}.comesToFind(ctx, l, want), everywhere(`rm "$0"`))
}
