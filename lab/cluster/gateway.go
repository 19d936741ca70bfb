package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"coldstart/lab/cluster/internal/kube"
)

const (
	gatewayGroup      = "gateway.networking.k8s.io"
	gatewayController = "io.cilium/gateway-controller"
)

type (
	gatewayClass = kube.Object[struct {
		ControllerName string `json:"controllerName"`
	}, unread]

	gateway = kube.Object[struct {
		ClassName      string           `json:"gatewayClassName"`
		Addresses      []gatewayAddress `json:"addresses"`
		Listeners      []listener       `json:"listeners"`
		Infrastructure struct {
			Annotations map[string]string `json:"annotations"`
		} `json:"infrastructure"`
	}, unread]
	gatewayAddress struct {
		Type  string `json:"type"`
		Value string `json:"value"`
	}
	listener struct {
		Name     string `json:"name"`
		Hostname string `json:"hostname"`
		Port     int32  `json:"port"`
		TLS      struct {
			CertificateRefs []named `json:"certificateRefs"`
		} `json:"tls"`
		AllowedRoutes struct {
			Namespaces struct {
				From     string                `json:"from"`
				Selector *metav1.LabelSelector `json:"selector"`
			} `json:"namespaces"`
		} `json:"allowedRoutes"`
	}

	httpRoute = kube.Object[struct {
		ParentRefs []parentRef `json:"parentRefs"`
		Hostnames  []string    `json:"hostnames"`
		Rules      []struct {
			BackendRefs []backendRef `json:"backendRefs"`
		} `json:"rules"`
	}, routeStatus]
	parentRef struct {
		named
		SectionName string `json:"sectionName,omitempty"`
	}
	backendRef struct {
		named
		Port int32 `json:"port"`
	}
	routeStatus struct {
		Parents []routeParent `json:"parents"`
	}
	routeParent struct {
		ParentRef      parentRef `json:"parentRef"`
		ControllerName string    `json:"controllerName"`
		conditioned
	}

	referenceGrant = kube.Object[struct {
		From []named `json:"from"`
	}, unread]
)

var (
	gatewayClasses  = kube.Custom[gatewayClass](gatewayGroup+"/v1", "GatewayClass", "gatewayclasses")
	gateways        = kube.Custom[gateway](gatewayGroup+"/v1", "Gateway", "gateways")
	httpRoutes      = kube.Custom[httpRoute](gatewayGroup+"/v1", "HTTPRoute", "httproutes")
	referenceGrants = kube.Custom[referenceGrant](gatewayGroup+"/v1", "ReferenceGrant", "referencegrants")
)

// reconcileGateways writes the status that Cilium would. No traffic flows.
func reconcileGateways(p *kube.Pass) {
	ours := map[string]bool{}
	for _, class := range gatewayClasses.All(p) {
		if class.Spec.ControllerName == gatewayController {
			ours[class.Name] = true
			gatewayClasses.SetStatus(p, class, verdict(class, "Accepted", nil))
		}
	}
	for _, g := range gateways.All(p) {
		if ours[g.Spec.ClassName] && g.DeletionTimestamp == nil {
			programGateway(p, g)
		}
	}
	for _, route := range httpRoutes.All(p) {
		status := routeStatus{Parents: []routeParent{}}
		for _, ref := range route.Spec.ParentRefs {
			if g := gateways.Find(p, cmp.Or(ref.Namespace, route.Namespace), ref.Name); g != nil && ours[g.Spec.ClassName] {
				status.Parents = append(status.Parents, routeParent{ref, gatewayController, conditioned{[]metav1.Condition{
					condition(route, "Accepted", attach(p, route, ref, g)),
					condition(route, "ResolvedRefs", resolveBackends(p, route)),
				}}})
			}
		}
		httpRoutes.SetStatus(p, route, status)
	}
}

func programGateway(p *kube.Pass, g *gateway) {
	service := &corev1.Service{ObjectMeta: ownedBy(gateways, g, "cilium-gateway-"+g.Name), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}}
	service.Annotations = maps.Clone(g.Spec.Infrastructure.Annotations)
	if len(g.Spec.Addresses) > 0 {
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, pinnedAddresses, g.Spec.Addresses[0].Value)
	}
	var problem error
	for _, l := range g.Spec.Listeners {
		if !slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Port == l.Port }) {
			service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: fmt.Sprint("port-", l.Port), Port: l.Port})
		}
		for _, ref := range l.TLS.CertificateRefs {
			problem = cmp.Or(problem, needSecret(p, cmp.Or(ref.Namespace, g.Namespace), ref.Name, corev1.TLSCertKey, corev1.TLSPrivateKeyKey))
		}
	}
	kube.Services.Ensure(p, service)
	var status struct {
		Addresses []gatewayAddress `json:"addresses"`
		conditioned
	}
	if address := serviceAddress(kube.Services.Find(p, g.Namespace, service.Name)); address != "" {
		status.Addresses = []gatewayAddress{{"IPAddress", address}}
	} else {
		problem = errors.New("no load-balancer pool has given the Gateway its address")
	}
	status.Conditions = []metav1.Condition{condition(g, "Accepted", nil), condition(g, "Programmed", problem)}
	gateways.SetStatus(p, g, status)
}

func attach(p *kube.Pass, route *httpRoute, ref parentRef, g *gateway) error {
	for _, l := range g.Spec.Listeners {
		allowed := route.Namespace == g.Namespace
		switch rule := l.AllowedRoutes.Namespaces; rule.From {
		case "All":
			allowed = true
		case "Selector":
			selector, err := metav1.LabelSelectorAsSelector(rule.Selector)
			namespace := kube.Namespaces.Find(p, "", route.Namespace)
			allowed = err == nil && namespace != nil && selector.Matches(labels.Set(namespace.Labels))
		}
		hosts := l.Hostname == "" || len(route.Spec.Hostnames) == 0 || slices.ContainsFunc(route.Spec.Hostnames, func(host string) bool {
			suffix, wildcard := strings.CutPrefix(l.Hostname, "*")
			return host == l.Hostname || wildcard && strings.HasSuffix(host, suffix)
		})
		if allowed && hosts && (ref.SectionName == "" || ref.SectionName == l.Name) {
			return nil
		}
	}
	return fmt.Errorf("no listener of Gateway %s takes this route's section, namespace and host names", g.Name)
}

func resolveBackends(p *kube.Pass, route *httpRoute) error {
	for _, rule := range route.Spec.Rules {
		for _, ref := range rule.BackendRefs {
			namespace := cmp.Or(ref.Namespace, route.Namespace)
			service := kube.Services.Find(p, namespace, ref.Name)
			if service == nil || !slices.ContainsFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Port == ref.Port }) {
				return fmt.Errorf("there is no Service %s/%s with port %d", namespace, ref.Name, ref.Port)
			}
			if namespace != route.Namespace && !slices.ContainsFunc(referenceGrants.All(p), func(grant *referenceGrant) bool {
				return grant.Namespace == namespace && slices.Contains(grant.Spec.From, named{Kind: httpRoutes.Kind, Namespace: route.Namespace})
			}) {
				return fmt.Errorf("no ReferenceGrant in %s allows this route", namespace)
			}
		}
	}
	return nil
}
