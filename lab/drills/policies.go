package drills

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"coldstart/internal/catalog"
	"coldstart/lab/internal/network"
)

// service returns a Service's cluster address, or the one that a pool has given it.
func (s *script) service(namespace, name string, port uint16) netip.AddrPort {
	var service corev1.Service
	s.ts.Check(s.Get(s.ctx, "/api/v1/namespaces/"+namespace+"/services/"+name, &service))
	address := service.Spec.ClusterIP
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		address = ingress.IP
	}
	return netip.AddrPortFrom(netip.MustParseAddr(address), port)
}

// appCalls derives from the definitions, and not from the rendered policies, who may reach whom.
// The router and the NAS at 192.168.1.80 must listen on port 7007, and a VM's namespace must have a pod called importer.
func appCalls(s *script, _ []string) (string, error) {
	const witnessPort = 7007
	type caller struct {
		name    string
		place   *network.Namespace
		allowed []string
	}
	dns := s.service("kube-system", "kube-dns", 53)
	onLAN := []target{
		{"the NAS", "tcp", netip.AddrPortFrom(netip.MustParseAddr("192.168.1.80"), witnessPort)},
		{"the router", "tcp", netip.AddrPortFrom(s.Settings.Network.Gateway, witnessPort)},
	}
	targets := append([]target{
		{"DNS", "udp", dns}, {"DNS", "tcp", dns}, {"the VPN's DNS", "udp", s.service("kube-system", "vpn-dns", 53)},
		{"the outside", "tcp", netip.AddrPortFrom(network.Services, witnessPort)},
		{"the API", "tcp", s.service("default", "kubernetes", 443)}, {"the API", "tcp", netip.AddrPortFrom(s.Settings.Network.VIP, 6443)},
		{"a node's SSH", "tcp", netip.AddrPortFrom(s.Settings.Servers[0].Address, 22)},
		{"Keycloak", "tcp", s.service("keycloak", "keycloak-service", 8080)},
	}, onLAN...)
	var callers []caller
	var calls []call
	apps, err := catalog.Definitions(s.Dir, s.Settings)
	s.ts.Check(err)
	for _, app := range apps {
		pod := func(name string) *network.Namespace {
			return s.place("pod:" + app.Name + ":app.kubernetes.io/name=" + name)
		}
		resolver := map[string]string{"internet": "DNS", "vpn": "the VPN's DNS"}[app.Egress]
		own := caller{app.Name, pod(app.Name), append([]string{resolver, "the outside"}, app.DependsOn...)}
		for _, t := range onLAN {
			if slices.Contains(app.LAN, t.address.Addr().String()) {
				own.allowed = append(own.allowed, t.name)
			}
		}
		if callers = append(callers, own); app.Auth.Mode == "forward-auth" {
			callers = append(callers, caller{app.Name + "-login", pod(app.Name + "-login"), []string{resolver, "the outside", "Keycloak", app.Name}})
		}
		if app.VM != nil {
			callers = append(callers, caller{"an importer", s.place("pod:" + app.Name + ":run=importer"), []string{"DNS", "the outside"}})
		}
		for _, port := range app.Ports {
			protocol := map[bool]string{true: "udp", false: "tcp"}[port.Protocol == "udp"]
			targets = append(targets, target{app.Name, protocol, s.service(app.Name, app.Name, uint16(port.Port))})
			if app.Exposure != "internal" && port.Protocol != "http" && !port.Internal {
				exposed := target{app.Name + "'s LAN address", protocol, s.service(app.Name, app.Name+"-lan", uint16(port.Port))}
				targets, calls = append(targets, exposed), append(calls, call{"the LAN", s.place("lan:192.168.1.80"), exposed, true})
			}
		}
	}
	for _, from := range callers {
		for _, to := range targets {
			// Nothing is promised of an app's calls to itself.
			if to.name != from.name && to.name != from.name+"'s LAN address" {
				calls = append(calls, call{from.name, from.place, to, slices.Contains(from.allowed, to.name)})
			}
		}
	}
	return "", s.try(calls)
}

// platformPods has the namespace and the selector of each pod that serves or calls.
var platformPods = map[string][2]string{
	"Longhorn": {"longhorn-system", "app=longhorn-manager"}, "Longhorn's UI": {"longhorn-system", "app=longhorn-ui"},
	"an instance manager": {"longhorn-system", "run=engines"}, "a share manager": {"longhorn-system", "run=share"},
	"Prometheus": {"monitoring", "app.kubernetes.io/name=prometheus"}, "Alertmanager": {"monitoring", "app.kubernetes.io/name=alertmanager"},
	"Loki": {"monitoring", "app.kubernetes.io/name=loki"}, "Grafana": {"monitoring", "app.kubernetes.io/name=kube-prometheus-stack-grafana"},
	"Hubble": {"kube-system", "k8s-app=hubble-relay"}, "Hubble's UI": {"kube-system", "k8s-app=hubble-ui"},
	"Keycloak": {"keycloak", "app=keycloak"}, "the database": {"keycloak", "cnpg.io/cluster=keycloak-db"},
	"Flux's source": {"flux-system", "app=source-controller"}, "Flux's alerts": {"flux-system", "app=notification-controller"},
	"Longhorn's login":     {"oauth2-proxy", "app.kubernetes.io/instance=longhorn-login"},
	"Prometheus's login":   {"oauth2-proxy", "app.kubernetes.io/instance=prometheus-login"},
	"Alertmanager's login": {"oauth2-proxy", "app.kubernetes.io/instance=alertmanager-login"},
	"Hubble's login":       {"oauth2-proxy", "app.kubernetes.io/instance=hubble-login"},
	"Kyverno":              {"kyverno", "app.kubernetes.io/name=kyverno-admission-controller"},
	stranger:               {"default", "run=stranger"},
}

// A hostNetwork app calls from its node's network, as the kubelet and the API server do.
const ownNode, otherNodes, stranger = "its own node", "another node", "an unrelated pod"

// platformPorts says who must get through. The LAN must not, nor the three callers above unless they are named.
var platformPorts = []struct {
	pod     string
	port    uint16
	clients []string
}{
	{"Longhorn", 9500, []string{"Longhorn's UI", "Prometheus"}},
	{"Longhorn", 9502, []string{ownNode, otherNodes}},
	{"Longhorn", 9503, []string{"a share manager"}},
	{"Longhorn's UI", 8000, []string{"Longhorn's login"}},
	{"an instance manager", 8500, []string{"Longhorn"}},
	{"an instance manager", 10010, []string{"Longhorn"}},
	{"an instance manager", 3260, []string{ownNode}},
	{"a share manager", 2049, []string{ownNode, otherNodes}},
	{"Prometheus", 9090, []string{"Grafana", "Prometheus's login"}},
	{"Alertmanager", 9093, []string{"Prometheus", "Flux's alerts", "Alertmanager's login"}},
	{"Loki", 3100, []string{"Grafana", "Prometheus"}},
	{"Hubble", 4245, []string{"Hubble's UI"}},
	{"Hubble", 4222, []string{ownNode}},
	{"Hubble's UI", 8081, []string{"Hubble's login"}},
	{"the database", 5432, []string{"Keycloak"}},
	{"the database", 8000, []string{ownNode, otherNodes}},
	{"Keycloak", 8080, []string{ownNode, otherNodes, stranger}},
	{"Keycloak", 9000, []string{ownNode, "Prometheus"}},
	{"Flux's source", 9090, []string{"Flux's alerts"}},
	{"Flux's source", 9440, []string{ownNode}},
	{"Kyverno", 9443, []string{ownNode, otherNodes, stranger}},
}

// platformCalls makes the calls that show the policies to hold, or those that must get through without them.
func platformCalls(s *script, args []string) (string, error) {
	pods, places, lan := map[string]corev1.Pod{}, map[string]*network.Namespace{}, map[string]*network.Namespace{}
	for name, at := range platformPods {
		pods[name], places[name] = s.readyPod(at[0], at[1])
	}
	for i, n := range s.Settings.Nodes() {
		lan[n.Name] = s.place(fmt.Sprint("lan:192.168.1.", 81+i))
		s.ts.Check(lan[n.Name].IP(fmt.Sprintf("route replace %s via %s", s.Settings.Network.PodCIDR, n.Address)))
	}
	calls := map[string][]call{}
	add := func(when string, c call) { calls[when] = append(calls[when], c) }
	for _, p := range platformPorts {
		server := pods[p.pod]
		to, home := target{p.pod, "tcp", netip.AddrPortFrom(netip.MustParseAddr(server.Status.PodIP), p.port)}, server.Spec.NodeName
		s.ts.Check(s.listen(places[p.pod], to, nil))
		for name, place := range places {
			if admitted := slices.Contains(p.clients, name); admitted || name == stranger {
				add("with", call{name, place, to, admitted})
			}
		}
		for name := range lan {
			role := map[bool]string{true: ownNode, false: otherNodes}[name == home]
			add("with", call{role, s.place("node:" + name), to, slices.Contains(p.clients, role)})
			// Cilium may lose a caller's identity between nodes, which only a list of clients makes up for.
			if name == home || !slices.Contains(p.clients, stranger) {
				add("with", call{"the LAN, by " + name, lan[name], to, false})
			}
		}
		add("without", call{ownNode, s.place("node:" + home), to, true})
		if server.Namespace != "flux-system" { // Flux has policies of its own
			add("without", call{"the LAN", lan[home], to, true})
		}
	}
	return fmt.Sprint(len(calls[args[0]]), " calls"), s.try(calls[args[0]])
}
