//go:build linux

package drills

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

const deviceNode = "media"

func init() {
	register(Drill{
		Name:  "app-grants",
		Claim: "every example app is admitted, and a pod that copies one with a device or the host network is denied in another app, as check says first",
		Setup: &Setup{Stack: "prod", Converged: true, Set: with(lean, "platform.login.enabled=true",
			"workers=[{name: "+deviceNode+", address: 192.168.2.13, vmId: 213, host: pve1, usb: [zigbee]}]",
		)},
		Run: appGrants,
	})
}

func appGrants(ctx context.Context, l *harness.Lab) error {
	if err := addGPU(ctx, l); err != nil {
		return err
	}
	if err := examplesRun(ctx, l); err != nil {
		return err
	}
	for app, access := range map[string]string{"jellyfin": "device", "zigbee2mqtt": "device", "home-assistant": "hostNetwork"} {
		if err := copyIsDenied(ctx, l, app, access); err != nil {
			return fmt.Errorf("a copy of %s: %w", app, err)
		}
	}
	return grantEnds(ctx, l)
}

// addGPU passes a PCI device to a running node, which alone must restart.
func addGPU(ctx context.Context, l *harness.Lab) error {
	if err := l.EditStack("workers[0].pci=[igpu]"); err != nil {
		return err
	}
	if err := cmp.Or(l.Push(ctx, "Pass a GPU through"), l.Converge(ctx)); err != nil {
		return err
	}
	for _, n := range l.Settings.Nodes() {
		vm, err := l.VM(n.Name)
		if err != nil {
			return err
		}
		restarted, hasGPU := vm.Boots > 1, strings.Contains(vm.Config["hostpci0"], "mapping=igpu")
		if want := n.Name == deviceNode; restarted != want || hasGPU != want {
			return fmt.Errorf("%s has started %d times and has hostpci0 %q; only %s should have restarted, with the GPU", n.Name, vm.Boots, vm.Config["hostpci0"], deviceNode)
		}
	}
	return nil
}

func servicesFile(l *harness.Lab, name string) string {
	return filepath.Join(l.Dir, "gitops", "apps", "services", name)
}

func examplesRun(ctx context.Context, l *harness.Lab) error {
	// The other stack has no devices, and would veto the apps that need one.
	if err := os.RemoveAll(filepath.Join(l.Dir, "Pulumi.dev.yaml")); err != nil {
		return err
	}
	if err := os.CopyFS(servicesFile(l, "examples"), os.DirFS(filepath.Join(l.Project, "examples", "apps"))); err != nil {
		return err
	}
	if err := (definitions{}).deploy(ctx, l); err != nil {
		return err
	}
	var errs []error
	for tier, apps := range map[string][]string{
		"apps-wave-0": {"jellyfin", "mosquitto", "pihole", "nas", "immich-db", "immich-cache", "immich-ml"},
		"apps-wave-1": {"zigbee2mqtt", "home-assistant", "immich"},
	} {
		for _, app := range apps {
			errs = append(errs, appRunsFrom(ctx, l, app, app, tier))
		}
	}
	if _, err := l.Kubectl(ctx, "create", "job", "-n", "nightly", "now", "--from=cronjob/nightly"); err != nil {
		return err
	}
	_, err := l.Kubectl(ctx, "wait", "-n", "nightly", "job/now", "--for=jsonpath={.status.succeeded}=1", "--timeout=2m")
	return errors.Join(append(errs, err)...)
}

// copyIsDenied tries an app's pod, with its name, labels and spec, in that app and in another.
func copyIsDenied(ctx context.Context, l *harness.Lab, app, access string) error {
	var deployment struct {
		Spec struct{ Template corev1.PodTemplateSpec }
	}
	if err := l.Get(ctx, "/apis/apps/v1/namespaces/"+app+"/deployments/"+app, &deployment); err != nil {
		return err
	}
	template := deployment.Spec.Template
	pod, err := json.Marshal(corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Name: app, Labels: template.Labels}, Spec: template.Spec,
	})
	if err != nil {
		return err
	}
	if err := checkRefusesCopy(ctx, l, pod); err != nil {
		return err
	}
	create := func(namespace string) (string, error) {
		cmd := exec.CommandContext(ctx, "kubectl", "create", "--dry-run=server", "-n", namespace, "-f", "-")
		cmd.Stdin = bytes.NewReader(pod)
		return proc.Output(cmd)
	}
	if _, err := create(app); err != nil {
		return fmt.Errorf("it is not admitted even in its own app: %w", err)
	}
	switch _, err := create("pihole"); {
	case err == nil:
		return errors.New("it is admitted in an app that has no grant")
	case !strings.Contains(err.Error(), "host-access") || !strings.Contains(err.Error(), access):
		return fmt.Errorf("it is denied, but not by host-access for its %s: %w", access, err)
	}
	return nil
}

// checkRefusesCopy leaves the checkout as it was.
func checkRefusesCopy(ctx context.Context, l *harness.Lab, pod []byte) error {
	coldstart := func(args ...string) (string, error) {
		return proc.Output(exec.CommandContext(ctx, "coldstart", append([]string{"--dir", l.Dir}, args...)...))
	}
	file, app := servicesFile(l, "copycat.yaml"), definitions{"copycat": fmt.Sprintf("image: docker.io/library/busybox:1.37.0\nmanifests: [%s]\n", pod)}
	if err := os.WriteFile(file, []byte(app.file("copycat")), 0o644); err != nil {
		return err
	}
	if _, err := coldstart("apps"); err != nil {
		return err
	}
	if said, err := coldstart("check", "--stack", l.Stack); err == nil || !strings.Contains(said, "the policy host-access denies in namespace copycat") {
		return errors.Join(fmt.Errorf("check does not refuse it: %s", said), err)
	}
	if err := os.Remove(file); err != nil {
		return err
	}
	_, err := coldstart("apps")
	return err
}

// grantEnds shows that taking the key out takes the app off the host network.
func grantEnds(ctx context.Context, l *harness.Lab) error {
	file := servicesFile(l, "examples/home-assistant.yaml")
	text, err := os.ReadFile(file)
	if err == nil {
		err = os.WriteFile(file, bytes.Replace(text, []byte("\nhostNetwork: true"), []byte("\nhostNetwork: false"), 1), 0o644)
	}
	if err == nil {
		err = definitions{}.deploy(ctx, l)
	}
	if err != nil {
		return err
	}
	left, err := l.Kubectl(ctx, "get", "pods", "-n", "home-assistant", "-o", "jsonpath={.items[*].spec.hostNetwork}")
	if err == nil && strings.Contains(left, "true") {
		err = errors.New("home-assistant is still on the host network")
	}
	return cmp.Or(err, appRunsFrom(ctx, l, "home-assistant", "home-assistant", "apps-wave-1"))
}
