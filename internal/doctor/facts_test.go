package doctor

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"coldstart/components/record"
	"coldstart/internal/kube"
	"coldstart/internal/observe"
	"coldstart/internal/observe/observetest"
	"coldstart/internal/plan"
	"coldstart/internal/pve"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

const (
	vip = "192.168.7.9"
	day = 24 * time.Hour
)

var (
	now       = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	errSilent = errors.New("no answer within 10s")
)

// decode builds an object from the JSON that Kubernetes would send.
func decode[T any](format string, args ...any) (object T) {
	if err := json.Unmarshal(fmt.Appendf(nil, format, args...), &object); err != nil {
		panic(err)
	}
	return object
}

// vacant is a stack of three servers and a worker that has never been up, and is fit to be.
func vacant(t *testing.T) *Facts {
	s, problems := settings.FromConfig("lab", map[string]string{
		"network": `{cidr: 192.168.7.0/24, gateway: 192.168.7.1, vip: ` + vip + `, loadBalancerPool: 192.168.7.20-192.168.7.30}`,
		"servers": `[{name: a, address: 192.168.7.10, vmId: 210, host: pve1}, {name: b, address: 192.168.7.11, vmId: 211, host: pve2},
			{name: c, address: 192.168.7.12, vmId: 212, host: pve3}]`,
		"workers": `[{name: w, address: 192.168.7.13, vmId: 213, host: pve1}]`,
		"proxmox": `{endpoint: "https://pve.invalid:8006"}`, "git": `{url: "https://git.invalid/lab.git"}`, "platform": `{domain: lab.invalid}`,
		"proxmoxToken": "me@pve!lab=hunter2", "sshPrivateKey": observetest.NewKey(t).Private, "ageKey": "AGE-SECRET-KEY-1",
	}, []string{"proxmoxToken", "sshPrivateKey", "ageKey"})
	require.NoError(t, problems.Err())
	p := &plan.Proxmox{Free: map[int]bool{210: true, 211: true, 212: true, 213: true}}
	granted := map[string][]string{}
	for i := 1; i <= 4; i++ {
		p.Hosts = append(p.Hosts, plan.Host{
			Host:     pve.Host{Name: fmt.Sprint("pve", i), Status: "online"},
			Storages: []pve.Storage{{Name: "local", Content: "iso,import", Active: true}, {Name: "local-lvm", Content: "images,rootdir", Active: true}},
			Bridges:  []pve.Bridge{{Name: "vmbr0", Type: "bridge", Address: fmt.Sprint("192.168.7.20", i)}},
		})
	}
	for _, need := range Needs(s) {
		granted[need.Path] = need.Privileges
	}
	return &Facts{Settings: s, Now: now, Facts: plan.Facts{Proxmox: p}, Granted: granted}
}

// healthy is that stack after a good update. Server a holds the VIP.
func healthy(t *testing.T) *Facts {
	f := vacant(t)
	s := f.Settings
	f.State = plan.State{Machines: map[string]record.Machine{}, Cluster: record.History{
		Founding: &record.Founding{Founder: "a", Generation: 1, VIP: s.Network.VIP, PodCIDR: s.Network.PodCIDR, ServiceCIDR: s.Network.ServiceCIDR},
		Nodes:    map[string]record.NodeHistory{},
	}}
	clear(f.Proxmox.Free)
	ready := map[string]bool{"a": true, "b": true, "c": true, "w": true}
	f.Packages, f.Started, f.Machines = map[string]observe.Packages{}, true, map[string]plan.Report{}
	f.Kubeconfig = &Kubeconfig{Server: "https://" + vip + ":6443", Client: plan.Certificate{Name: "the kubeconfig's client certificate", NotAfter: now.Add(300 * day)}}
	c := &kube.Cluster{
		KubeVip:     []corev1.Pod{decode[corev1.Pod](`{"metadata": {"namespace": "kube-system", "name": "kube-vip-x"}, "spec": {"nodeName": "a"}, "status": {"phase": "Running"}}`)},
		Cilium:      []appsv1.DaemonSet{{}},
		Vars:        []corev1.ConfigMap{{Data: tiers.Vars(s)}},
		Source:      []kube.Object{object("flux-system", "True", "")},
		Controllers: []appsv1.Deployment{decode[appsv1.Deployment](`{"metadata": {"name": "kustomize-controller"}, "status": {"availableReplicas": 1}}`)},
	}
	f.Cluster, c.Cilium[0].Spec.Template.Spec = c, agent("", vip).Spec
	for _, n := range plan.Nodes(s) {
		f.State.Machines[n.Name] = record.Machine{Identity: &n.Identity, Exists: true, ID: n.VMID, Host: n.Host, Booted: true}
		f.State.Cluster.Nodes[n.Name] = record.NodeHistory{Generation: 1, Version: s.Versions.K3s, Attempted: s.Versions.K3s, ReservedMiB: int(n.ReservedMemory),
			Shape: record.Shape{Cores: n.Cores, MemoryMiB: int(n.Memory), CPUType: n.CPUType}}
		f.Proxmox.Guests = append(f.Proxmox.Guests, plan.Guest{Guest: pve.Guest{ID: n.VMID, Name: n.Name, Host: n.Host, Status: "running"}})
		c.Nodes, c.Agents = append(c.Nodes, object(n.Name, "True", "")), append(c.Agents, agent(n.Name, vip))
		seen := plan.Report{Login: plan.LoggedIn, Service: "active", Addresses: []netip.Addr{n.Address}, Certificates: []plan.Certificate{
			{Name: "agent/server-ca.crt", NotAfter: now.Add(3000 * day), Authority: true}, {Name: "agent/client-kubelet.crt", NotAfter: now.Add(200 * day)},
		}}
		if n.IsServer() {
			seen.Served = &plan.Certificate{NotAfter: now.Add(200 * day), Hosts: []string{vip, n.Address.String(), "127.0.0.1"}}
			seen.Serving, seen.Ready, seen.Health = true, ready, map[netip.Addr]plan.Health{}
			for _, peer := range s.Servers {
				seen.Members = append(seen.Members, plan.Member{Name: peer.Name + "-0123abcd", Node: peer.Name, Address: peer.Address})
				seen.Health[peer.Address] = plan.Health{Healthy: true}
			}
		}
		f.Machines[n.Name] = seen
	}
	edit(f, "a", func(n *plan.Report) { n.Addresses = append(n.Addresses, s.Network.VIP) })
	for _, declared := range tiers.Graph(s) {
		spec, err := json.Marshal(declared.Spec(""))
		require.NoError(t, err)
		c.Tiers = append(c.Tiers, decode[kube.Object](
			`{"metadata": {"name": %q}, "spec": %s, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}`, declared.Name, spec))
	}
	return f
}

func object(name, ready, message string) kube.Object {
	return decode[kube.Object](`{"metadata": {"name": %q}, "status": {"conditions": [{"type": "Ready", "status": %q, "message": %q}]}}`, name, ready, message)
}

func agent(node, host string) corev1.Pod {
	return decode[corev1.Pod](`{"spec": {"nodeName": %q, "containers": [{"name": "cilium-agent", "env": [{"name": "KUBERNETES_SERVICE_HOST", "value": %q}]}]},
		"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`, node, host)
}

func edit(f *Facts, name string, change func(*plan.Report)) {
	n := f.Machines[name]
	change(&n)
	f.Machines[name] = n
}

func index(f *Facts, name string) int {
	return slices.IndexFunc(f.Settings.Nodes(), func(n settings.Node) bool { return n.Name == name })
}

// silence makes nodes stop answering, with all that follows from it. Their VMs still run.
func silence(f *Facts, names ...string) {
	for _, name := range names {
		i := index(f, name)
		f.Machines[name] = plan.Report{Err: errSilent}
		f.Cluster.Nodes[i], f.Cluster.Agents[i].Status.Conditions = object(name, "Unknown", "Kubelet stopped posting node status."), nil
		for _, other := range f.Machines {
			delete(other.Health, f.Settings.Nodes()[i].Address)
		}
	}
}

// powerOff is silence, and Proxmox knows why.
func powerOff(f *Facts, names ...string) {
	silence(f, names...)
	for _, name := range names {
		f.Proxmox.Guests[index(f, name)].Status = "stopped"
	}
}

// loseQuorum is what the remaining servers see without one.
func loseQuorum(f *Facts, reason string) {
	for name, n := range f.Machines {
		for address := range n.Health {
			n.Health[address] = plan.Health{Reason: reason}
		}
		edit(f, name, func(n *plan.Report) { n.Serving = false })
		dropVIP(f, name)
	}
	f.Cluster = &kube.Cluster{Err: errSilent}
}

func dropVIP(f *Facts, name string) {
	edit(f, name, func(n *plan.Report) { n.Addresses = n.Addresses[:min(1, len(n.Addresses))] })
	f.Kubeconfig.Err = errSilent
}

func revoke(f *Facts, path string, privileges ...string) {
	f.Granted[path] = slices.DeleteFunc(f.Granted[path], func(p string) bool { return slices.Contains(privileges, p) })
}

// scenario is one fault, and everything that the doctor should say about it.
type scenario struct {
	claim string
	fault func(*Facts)
	// want is every finding, as "severity rule object".
	want []string
	// says are phrases of their messages and next steps.
	says []string
}

func examine(t *testing.T, start func(*testing.T) *Facts, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.claim, func(t *testing.T) {
			facts := start(t)
			s.fault(facts)
			var got []string
			var text string
			for _, f := range Judge(facts).Findings {
				require.NotEmpty(t, f.Next)
				got, text = append(got, fmt.Sprint(f.Severity, " ", f.Rule, " ", f.Object)), text+f.Message+"\n"+f.Next+"\n"
			}
			require.Equal(t, s.want, got, text)
			require.NotContains(t, text, "hunter2")
			require.NotRegexp(t, "--refresh|pulumi refresh`", text, "a full refresh needs Proxmox and the API")
			require.NotRegexp(t, "etcdctl|`(k3s|systemctl|journalctl|apt-get|coldstart-uninstall)", text, "a node has no etcdctl, and its login is not root")
			for _, phrase := range s.says {
				require.Contains(t, text, phrase)
			}
		})
	}
}

func one(text string) []string { return []string{text} }
