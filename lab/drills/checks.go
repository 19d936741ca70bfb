package drills

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"coldstart/lab/internal/k3s"
)

func vip(s *script, _ []string) (string, error) {
	holders := s.VIPHolders()
	if len(holders) != 1 {
		return "", fmt.Errorf("%d machines hold the VIP", len(holders))
	}
	return holders[0].Name(), nil
}

func machines(s *script, _ []string) (said string, _ error) {
	for _, vm := range s.Proxmox.VMs() {
		process, _ := s.Exec(vm.Name, "systemctl", "show", "--value", "--property", "InvocationID", "k3s", "k3s-agent") // nothing, while it is off
		said += fmt.Sprintf("%s: VM %d, boot %d, k3s %s\n", vm.Name, vm.Incarnation, vm.Boots, strings.Fields(process))
	}
	if _, noCluster := s.Config(); noCluster != nil {
		return said, nil //nolint:nilerr // and so there are no Nodes
	}
	var nodes corev1.NodeList
	err := s.Get(s.ctx, "/api/v1/nodes", &nodes)
	for _, node := range nodes.Items {
		said += fmt.Sprintf("%s: Node %s\n", node.Name, node.UID)
	}
	return said, err
}

// members also requires the Nodes to be at the stack's version, and not cordoned. It prints the id of etcd's cluster.
func members(s *script, _ []string) (string, error) {
	var want, got []string
	for _, n := range s.Settings.Nodes() {
		if want = append(want, "Node "+n.Name+" "+s.Settings.Versions.K3s); !n.Existing {
			want = append(want, "VM "+n.Name)
		}
	}
	for _, vm := range s.Proxmox.VMs() {
		got = append(got, "VM "+vm.Name)
	}
	var nodes corev1.NodeList
	if err := s.Get(s.ctx, "/api/v1/nodes", &nodes); err != nil {
		return "", err
	}
	for _, node := range nodes.Items {
		if got = append(got, "Node "+node.Name+" "+node.Status.NodeInfo.KubeletVersion); node.Spec.Unschedulable {
			return "", fmt.Errorf("%s is cordoned", node.Name)
		}
	}
	slices.Sort(want)
	if slices.Sort(got); !slices.Equal(got, want) {
		return "", fmt.Errorf("the stack has %q, but there are %q", want, got)
	}
	return s.CheckEtcd()
}

// witness is an object from the start of a drill, and the etcd cluster that it was written to.
type witness struct{ name, uid, cluster string }

func (s *script) leaveWitness() (err error) {
	s.witness.name = "witness-" + strings.ToLower(rand.Text()[:8])
	if s.witness.uid, err = s.lines("await kubectl create configmap -n default -o jsonpath={.metadata.uid} " + s.witness.name); err == nil {
		s.witness.cluster, err = s.CheckEtcd()
	}
	return err
}

func intact(s *script, _ []string) (string, error) {
	w := s.witness
	return s.lines("await 1m kubectl get configmap -n default -o jsonpath={.metadata.uid} "+w.name+" == "+w.uid,
		"members == "+w.cluster, "pulumi preview --expect-no-changes")
}

// rewind is what a restore must undo: a Secret that was written after the snapshot, and the containers that ran then.
type rewind struct{ id, containers string }

func (s *script) containers() (string, error) {
	return each(s.ts.Getenv("NODES"), func(node string) (string, error) {
		text, err := s.Exec(node, k3s.ContainersCommand...)
		if text == "" {
			err = cmp.Or(err, errors.New("it runs no container"))
		}
		return strings.ReplaceAll(text, "\n", " on "+node+"\n"), err
	})
}

func snapshot(s *script, _ []string) (_ string, err error) {
	s.rewind.id = strings.ToLower(rand.Text()[:8])
	write := "kubectl create secret generic -n default --from-literal=id=" + s.rewind.id
	if _, err := s.lines(write+" before-"+s.rewind.id, "let SNAPSHOT coldstart snapshot save --stack "+s.Stack, write+" after-"+s.rewind.id); err != nil {
		return "", err
	}
	s.rewind.containers, err = s.containers()
	return "", err
}

// rewound uses the kubeconfig from before the restore, which must still work.
func rewound(s *script, _ []string) (string, error) {
	now, err := s.containers()
	for container := range strings.Lines(s.rewind.containers + "\n") {
		if strings.Contains(now+"\n", container) {
			err = errors.Join(err, fmt.Errorf("this container outlived the restore: %s", container))
		}
	}
	if err != nil {
		return "", err
	}
	id := s.rewind.id
	return s.lines("kubectl get secret -n default -o go-template={{.data.id|base64decode}} before-"+id+" == "+id,
		"! kubectl get secret -n default after-"+id+" => NotFound", "hurry", "tiers", "settled")
}

func expect(s *script, args []string) (string, error) {
	s.findings[args[0]+" "+args[1]] = args[2]
	return "", nil
}

// doctor reads the command's JSON as a user's script would. Each finding must have a next step, and an error must set the exit code.
func doctor(s *script, ignored []string) (_ string, err error) {
	printed, failed := s.Coldstart(s.ctx, "doctor", "--json", "--stack", s.Stack)
	var diagnosis struct {
		Findings []struct{ Rule, Severity, Object, Message, Next string }
	}
	if json.Unmarshal([]byte(printed), &diagnosis) != nil {
		return "", errors.Join(errors.New("the doctor printed no report"), failed)
	}
	found, hasError := map[string]bool{}, false
	for _, f := range diagnosis.Findings {
		phrase, expected := s.findings[f.Rule+" "+f.Object]
		found[f.Rule+" "+f.Object], hasError = true, hasError || f.Severity == "error"
		if !slices.Contains(ignored, f.Rule) && (!expected || f.Next == "" || !strings.Contains(f.Message+" "+f.Next, phrase)) {
			err = errors.Join(err, fmt.Errorf("the doctor should not say %+v", f))
		}
	}
	for finding := range s.findings {
		if !found[finding] {
			err = errors.Join(err, fmt.Errorf("the doctor misses %s", finding))
		}
	}
	if exit, _ := errors.AsType[*exec.ExitError](failed); hasError != (exit != nil) || hasError && exit.ExitCode() != 1 {
		err = errors.Join(err, errors.New("the doctor's exit code does not fit its findings"))
	}
	if err == nil {
		clear(s.findings)
	}
	return printed, err
}
