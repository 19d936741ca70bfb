package doctor

import (
	"errors"
	"net/netip"
	"slices"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"coldstart/components/record"
	"coldstart/internal/kube"
	"coldstart/internal/plan"
)

func TestNodesAndEtcd(t *testing.T) {
	b := netip.MustParseAddr("192.168.7.11")
	everyServer := func(f *Facts, change func(*plan.Report)) {
		for _, s := range f.Settings.Servers {
			edit(f, s.Name, change)
		}
	}
	lostB := one("error etcd-member b")
	deleteNode := func(f *Facts, name string) {
		f.Cluster.Nodes = slices.DeleteFunc(f.Cluster.Nodes, func(o kube.Object) bool { return o.Name == name })
		delete(f.Machines["a"].Ready, name) // the servers share this map
	}
	stray := plan.Member{Name: "old-0123abcd", Node: "old", Address: netip.MustParseAddr("192.168.7.99")}
	// takeOutW is a departure of the worker that has got as far as deleting its Node.
	takeOutW := func(f *Facts, confirmed bool) {
		history := f.State.Cluster.Nodes["w"]
		if history.Departure = (&record.Departure{Name: "w", Generation: 1}); confirmed {
			history.Departed = history.Departure
		}
		f.State.Cluster.Nodes["w"], f.Cluster.Agents = history, f.Cluster.Agents[:3]
		deleteNode(f, "w")
	}
	examine(t, healthy, []scenario{
		{"a healthy cluster has no finding", func(*Facts) {}, nil, nil},
		{"a stopped server is one finding", func(f *Facts) { powerOff(f, "b") }, lostB,
			[]string{"VM 211 is stopped", "2 of 3 members are healthy; losing one more", "qm start 211", "servers[1].generation to 2"}},
		{"a frozen server", func(f *Facts) { silence(f, "b") }, lostB, one("does not answer")},
		{"a deleted VM", func(f *Facts) { silence(f, "b"); f.Proxmox.Guests[1].ID, f.Proxmox.Free[211] = 999, true }, lostB, one("no longer exists")},
		{"a dead host", func(f *Facts) { silence(f, "b"); f.Proxmox.Hosts[1].Status = "offline" },
			[]string{"error proxmox-host pve2", "error etcd-member b"}, one("its host pve2 is offline")},
		{"a stopped service", func(f *Facts) { silence(f, "b"); f.Machines["b"] = plan.Report{Service: "failed"} }, lostB, one("k3s service is failed")},
		{"a server that is cut off, with an old list", func(f *Facts) {
			was := f.Machines["b"]
			silence(f, "b")
			was.Members, was.Health = append(was.Members, stray), map[netip.Addr]plan.Health{b: {}}
			f.Machines["b"] = was
		}, lostB, one("port 2380")},
		{"a member that was removed", func(f *Facts) {
			everyServer(f, func(n *plan.Report) { n.Members = append(n.Members[:1], n.Members[2]) })
		}, lostB, []string{"taken out of the cluster", "servers[1].generation to 2"}},
		{"a removed member is not to be started again", func(f *Facts) {
			everyServer(f, func(n *plan.Report) { n.Members = append(n.Members[:1], n.Members[2]) })
			f.Machines["b"] = plan.Report{Service: "failed"}
		}, lostB, []string{"taken out of the cluster", "servers[1].generation to 2"}},
		{"an undone removal has one piece of advice", func(f *Facts) { takeOutW(f, true) }, one("error node-down w"), one("cannot rejoin")},
		{"also when the departure was not confirmed", func(f *Facts) { takeOutW(f, false) }, one("error node-down w"), one("generation to 2 and run `pulumi up`; to do without it, move its name")},
		{"a replacement that is half done", func(f *Facts) { takeOutW(f, true); f.Settings.Workers[0].Generation = 2 },
			one("warning unfinished-update state"), one("finished with w")},
		{"a generation that has been raised is not raised again", func(f *Facts) { powerOff(f, "w"); f.Settings.Workers[0].Generation = 2 },
			[]string{"error node-down w", "warning unfinished-update state"}, one("generation to 2")},
		{"a Node that was deleted by hand", func(f *Facts) { deleteNode(f, "w") }, one("error node-down w"), one("systemctl restart k3s-agent")},
		{"also a server's", func(f *Facts) { deleteNode(f, "b") }, one("error node-down b"), one("has no Node")},
		{"also while the node is being unprotected", func(f *Facts) {
			past := f.State.Machines["w"]
			past.Protected, f.Settings.Workers[0].Protect = true, false
			f.State.Machines["w"] = past
			deleteNode(f, "w")
		}, one("error node-down w"), one("has no Node")},
		{"a second cluster on the first server is not taken for the real one", func(f *Facts) {
			everyServer(f, func(n *plan.Report) { n.Members = n.Members[1:] })
			edit(f, "a", func(n *plan.Report) {
				n.Members, n.Ready = []plan.Member{{Name: "a-ffffffff", Node: "a", Address: n.Addresses[0]}}, map[string]bool{"a": true}
			})
		}, one("error etcd-split a"), nil},
		{"a learner", func(f *Facts) { everyServer(f, func(n *plan.Report) { n.Members[1].Learner = true }) }, lostB, one("learner")},
		{"a member that is no server", func(f *Facts) {
			everyServer(f, func(n *plan.Report) { n.Members = append(n.Members, stray) })
		}, one("warning etcd-member old"), []string{`"etcd.k3s.cattle.io/node-name": "old-0123abcd"`, "kubectl create -f -", "kubectl delete node old"}},
		{"one that has a Node goes with it", func(f *Facts) {
			everyServer(f, func(n *plan.Report) { n.Members = append(n.Members, stray) })
			f.Cluster.Nodes, f.Cluster.Agents = append(f.Cluster.Nodes, object("old", "True", "")), append(f.Cluster.Agents, agent("old", vip))
		}, one("warning etcd-member old"), one("remove it with `kubectl delete node old`")},
		{"a second cluster is one finding, though it takes the VIP too", func(f *Facts) {
			silence(f, "b")
			f.Machines["b"] = plan.Report{Service: "active", Addresses: []netip.Addr{b, netip.MustParseAddr(vip)},
				Members: []plan.Member{{Name: "b-ffffffff", Address: b}}, Health: map[netip.Addr]plan.Health{b: {Healthy: true}}}
		}, one("error etcd-split b"), nil},

		{"a lost quorum explains the VIP and the API", func(f *Facts) { powerOff(f, "a", "b"); loseQuorum(f, "") },
			[]string{"error etcd-quorum etcd", "error etcd-member a", "error etcd-member b"}, []string{"1 of 3 members answer, and it needs 2", "docs/recovery.md", "on pve2\n"}},
		{"all servers off", func(f *Facts) { powerOff(f, "a", "b", "c"); loseQuorum(f, "") },
			[]string{"error etcd-quorum etcd", "error etcd-member a", "error etcd-member b", "error etcd-member c"}, one("on no server")},
		{"members that run but cannot meet", func(f *Facts) { loseQuorum(f, "RAFT NO LEADER") }, one("error etcd-quorum etcd"), one("although 3 of 3")},
		{"a full database", func(f *Facts) { loseQuorum(f, "ALARM NOSPACE") }, one("error etcd-quorum etcd"), one("restart --no-block k3s` on each server")},
		{"a corrupt one", func(f *Facts) { loseQuorum(f, "ALARM CORRUPT") }, one("error etcd-quorum etcd"), one("\nrestore a snapshot")},

		{"a server that only SSH cannot reach is not lost, though it holds the VIP", func(f *Facts) {
			f.Machines["a"] = plan.Report{Login: plan.OtherHostKey, Err: errors.New("ssh: host key mismatch")}
		}, one("error ssh-access a"), one("reinstalled")},
		{"a wrong SSH key is no lost quorum", func(f *Facts) {
			everyServer(f, func(n *plan.Report) {
				*n = plan.Report{Login: plan.KeyRejected, Err: errors.New("ssh: unable to authenticate")}
			})
		}, []string{"error ssh-access a", "error ssh-access b", "error ssh-access c", "unknown etcd-quorum etcd"}, one("put the earlier key back")},
		{"a stopped worker", func(f *Facts) { powerOff(f, "w") }, one("error node-down w"), one("workers[0].generation")},
		{"a kubelet that has gone quiet", func(f *Facts) { f.Cluster.Nodes[3] = object("w", "Unknown", "Kubelet stopped") },
			one("error node-down w"), one("journalctl -u k3s-agent")},

		{"a restore that stopped half-way", func(f *Facts) { f.State.Cluster.Restores.Begun = "1" }, one("error unfinished-update state"), one("restore etcd")},
		{"it hides no fault of Proxmox", func(f *Facts) { f.State.Cluster.Restores.Begun, f.Proxmox.Hosts[1].Status = "1", "offline" },
			[]string{"error unfinished-update state", "error proxmox-host pve2"}, nil},
		{"a killed update", func(f *Facts) { f.Pending = one("cluster/b/k3s") }, one("warning unfinished-update state"), one("cluster/b/k3s")},
		{"a failed update, which leaves no trace in state", func(f *Facts) { f.LastUp.Result, f.LastUp.StartTime = "failed", now },
			one("warning unfinished-update state"), one("2030-01-01 00:00 UTC, failed")},
		{"a history that cannot be read", func(f *Facts) { f.LastUpErr = errSilent }, one("unknown unfinished-update state"), nil},
		{"a removed node's VM that is left over", func(f *Facts) {
			f.Settings.Workers, f.Settings.Remove = nil, one("w")
			takeOutW(f, true)
		}, one("warning unfinished-update w"), one("its VM 213 has not been deleted")},
		{"a node that is yet to be built is not down", func(f *Facts) {
			f.Proxmox.Guests, f.Proxmox.Free[213] = f.Proxmox.Guests[:3], true
			delete(f.Machines, "w")
			delete(f.State.Machines, "w")
			delete(f.State.Cluster.Nodes, "w")
			f.Cluster.Nodes, f.Cluster.Agents = f.Cluster.Nodes[:3], f.Cluster.Agents[:3]
		}, one("warning unfinished-update state"), one("finished with w")},
		{"an edit that up would refuse", func(f *Facts) { f.Settings.Workers[0].VMID = 300 }, one("error settings workers[0].vmId"), nil},
	})
}

func TestAK3sThatDoesNotStart(t *testing.T) {
	failing := plan.Report{Service: "activating", Restarts: 7, Failures: "unknown flag: --typo\nno bootstrap data"}
	says := []string{"after 7 restarts. Its journal says: unknown flag: --typo | no bootstrap data", "k3s.serverConfig"}
	unjoin := func(f *Facts, name string) {
		f.State.Cluster.Nodes[name] = record.NodeHistory{Attempted: f.Settings.Versions.K3s, Unfinished: true}
	}
	const unfinished = "warning unfinished-update state"
	examine(t, healthy, []scenario{
		{"on every server", func(f *Facts) {
			loseQuorum(f, "")
			f.Machines = map[string]plan.Report{"a": failing, "b": failing, "c": failing, "w": failing}
		}, []string{"error etcd-quorum etcd", "error etcd-member a", "error etcd-member b", "error etcd-member c"}, says},
		{"on one whose member answers between its failures", func(f *Facts) { f.Machines["b"] = failing }, one("error etcd-member b"), says},
		{"a single restart is no fault", func(f *Facts) { f.Machines["b"] = plan.Report{Service: "activating", Restarts: 1} }, nil, nil},
		{"a server that waits for stopped ones is not at fault", func(f *Facts) { powerOff(f, "a", "b"); loseQuorum(f, ""); f.Machines["c"] = failing },
			[]string{"error etcd-quorum etcd", "error etcd-member a", "error etcd-member b"}, nil},
		{"a newcomer that lost its power has taken the quorum along", func(f *Facts) {
			powerOff(f, "b")
			loseQuorum(f, "")
			unjoin(f, "b")
			f.Machines["a"], f.Machines["c"], f.State.Cluster.Nodes["c"] = failing, plan.Report{Service: "inactive"}, record.NodeHistory{}
		}, []string{"error etcd-quorum etcd", "error node-down b", unfinished}, []string{"b has not finished joining: its VM 211 is stopped", "qm start 211"}},
		{"a new worker's stopped VM", func(f *Facts) { powerOff(f, "w"); unjoin(f, "w") }, []string{"error node-down w", unfinished}, one("qm start 213")},
		{"on the founder, at the first update", func(f *Facts) {
			f.State.Cluster, f.Cluster, f.Kubeconfig, f.LastUp.Result = record.History{}, nil, nil, "failed"
			f.Machines = map[string]plan.Report{"a": failing, "b": {Service: "inactive"}, "c": {Err: errors.New("jq: command not found")}}
		}, []string{"error node-down a", unfinished}, append(says, "failed or was refused")},
	})
}

func TestTheWayIn(t *testing.T) {
	noImage := decode[corev1.Pod](`{"status": {"phase": "Pending", "containerStatuses": [{"state": {"waiting": {"reason": "ErrImagePull"}}}]}}`).Status
	examine(t, healthy, []scenario{
		{"nobody holds the VIP", func(f *Facts) { dropVIP(f, "a") }, one("error vip-holder network.vip"), one("k3s kubectl -n kube-system logs")},
		{"kube-vip has never started, so it has no log", func(f *Facts) { dropVIP(f, "a"); f.Cluster.KubeVip[0].Status = noImage },
			one("error vip-holder network.vip"), []string{"kube-vip on a is in ErrImagePull", "versions.kubeVip", "describe pod kube-vip-x"}},
		{"also while another server holds the VIP", func(f *Facts) { f.Cluster.KubeVip[0].Status = noImage }, one("warning vip-holder network.vip"), one("one server fewer")},
		{"kube-vip has no pod", func(f *Facts) { dropVIP(f, "a"); f.Cluster.KubeVip = nil }, one("error vip-holder network.vip"), one("describe daemonset kube-vip")},
		{"its holder has just died", func(f *Facts) { powerOff(f, "a"); dropVIP(f, "a") },
			[]string{"error etcd-member a", "error vip-holder network.vip"}, one("lease for 15s")},
		{"two hold it", func(f *Facts) { edit(f, "c", func(n *plan.Report) { n.Addresses = f.Machines["a"].Addresses }) },
			one("error vip-holder network.vip"), one("a, c")},
		{"a broken forward", func(f *Facts) { f.Kubeconfig.Err = errSilent }, one("error api-access api"), one("api.host")},
		{"an API that is down although etcd is up", func(f *Facts) { f.Kubeconfig.Err, f.Cluster = errSilent, &kube.Cluster{Err: errSilent} },
			one("error api-access api"), one("not examined")},
		{"a list that could not be read", func(f *Facts) { f.Cluster.Tiers, f.Cluster.Unread = nil, []error{errSilent} }, one("unknown api-access api"), nil},

		{"a certificate without the VIP", func(f *Facts) { f.Machines["c"].Served.Hosts[0] = "kubernetes" }, one("error certificate-names c"), one("does not name " + vip)},
		{"a kubeconfig with time left", func(f *Facts) { f.Kubeconfig.Client.NotAfter = now.Add(61 * day) }, nil, nil},
		{"a kubeconfig that expires soon", func(f *Facts) { f.Kubeconfig.Client.NotAfter = now.Add(59 * day) },
			one("warning certificate-expiry api.kubeconfigGeneration"), []string{"in 59 days", "run `pulumi up`, which issues a new one"}},
		{"an expired one explains why it is refused", func(f *Facts) {
			f.Kubeconfig.Client.NotAfter, f.Kubeconfig.Err = now.Add(-day), apierrors.NewUnauthorized("")
		},
			one("error certificate-expiry api.kubeconfigGeneration"), one("expired on 2029-12-31")},
		{"a worker's certificate", func(f *Facts) { f.Machines["w"].Certificates[1].NotAfter = now.Add(day) },
			one("warning certificate-expiry w"), []string{"client-kubelet.crt on w", "run `pulumi up`, which restarts k3s"}},
		{"the authority, once, and a restart is not the remedy", func(f *Facts) {
			for _, n := range f.Machines {
				n.Certificates[0].NotAfter = now.Add(day)
			}
		}, one("warning certificate-expiry k3s"), one("rotate-ca")},
		{"a wildcard certificate, only once its renewal is overdue", func(f *Facts) {
			const certificate = `{"metadata": {"namespace": "gateway", "name": %q}, "status": {"notAfter": "2030-01-20T00:00:00Z", "renewalTime": %q}}`
			f.Cluster.Certificates = []kube.Object{
				decode[kube.Object](certificate, "late", "2029-12-20T00:00:00Z"), decode[kube.Object](certificate, "fine", "2030-01-10T00:00:00Z"),
			}
		}, one("warning certificate-expiry gateway/late"), nil},
	})
}

func TestCilium(t *testing.T) {
	const server = "192.168.7.10"
	indirect := decode[corev1.PodSpec](`{"nodeName": "b", "containers": [{"name": "cilium-agent", "env": [{"name": "KUBERNETES_SERVICE_HOST", "valueFrom": {}}]}]}`)
	wrongB := one("error cilium-endpoint b")
	examine(t, healthy, []scenario{
		{"an old pod under a corrected DaemonSet", func(f *Facts) { f.Cluster.Agents[1] = agent("b", server) }, wrongB,
			[]string{"if a went down", server, "delete pod", "spec.nodeName=b"}},
		{"a wrong DaemonSet", func(f *Facts) {
			f.Cluster.Agents[1], f.Cluster.Cilium[0].Spec.Template.Spec = agent("b", server), agent("", server).Spec
		}, wrongB, one("gitops/cilium/values.yaml")},
		{"the process is believed over its pod", func(f *Facts) { edit(f, "b", func(n *plan.Report) { n.CiliumHost = server }) }, wrongB, nil},
		{"no host at all", func(f *Facts) { f.Cluster.Agents[1].Spec.Containers[0].Env = nil }, wrongB, one("no KUBERNETES_SERVICE_HOST")},
		{"a value from elsewhere is unknown", func(f *Facts) { f.Cluster.Agents[1].Spec = indirect }, one("unknown cilium-endpoint cilium"), nil},
		{"unless the process tells", func(f *Facts) {
			f.Cluster.Agents[1].Spec = indirect
			edit(f, "b", func(n *plan.Report) { n.CiliumHost = vip })
		}, nil, nil},
		{"a crashing agent explains its node", func(f *Facts) {
			f.Cluster.Nodes[1], f.Cluster.Agents[1].Status = object("b", "False", "cni plugin not initialized"), crashing("", "").Status
		}, one("error cilium-agent b"), one("CrashLoopBackOff")},
		{"no agents", func(f *Facts) { f.Cluster.Agents, f.Cluster.Controllers = []corev1.Pod{}, []appsv1.Deployment{} }, one("error cilium-agent cilium"), nil},
	})
}
