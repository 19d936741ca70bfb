package overrides

import (
	"fmt"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/yamltext"
)

const (
	dialsTheVIP = "the agents must dial network.vip, or losing one server freezes the network"
	noKubeProxy = "k3s runs without kube-proxy, so no Service would answer"
	podRange    = "pod addresses come from network.podCidr"
	theGateway  = "the shared Gateway would never get its address"
	theOnlyCNI  = "no pod starts, and so no Flux, until this release runs the network"
)

// coldStartValues are the values of Cilium that a new cluster cannot come up without, and why.
var coldStartValues = map[string]string{
	"k8sServiceHost": dialsTheVIP, "k8sServiceHostRef": dialsTheVIP, "k8sServicePort": dialsTheVIP,
	"k8s.apiServerURLs": dialsTheVIP, "kubeConfigPath": dialsTheVIP, "extraConfig.k8s-api-server-urls": dialsTheVIP,
	"kubeProxyReplacement": noKubeProxy, "extraConfig.kube-proxy-replacement": noKubeProxy,
	"ipam.mode": podRange, "extraConfig.ipam": podRange,
	"l2announcements.enabled": theGateway, "gatewayAPI.enabled": theGateway, "gatewayAPI.gatewayClass.create": theGateway,
	"agent": theOnlyCNI, "operator.enabled": theOnlyCNI, "cni.install": theOnlyCNI, "ipv4.enabled": theOnlyCNI,
	"preflight.enabled": theOnlyCNI, "sleepAfterInit": theOnlyCNI, "name": theOnlyCNI, "namespaceOverride": theOnlyCNI,
}

// refuseColdStartValues reports those that over would change, itself or by replacing a mapping around them.
func refuseColdStartValues(base, over build.Fields, report yamltext.Report) {
	for name, reason := range coldStartValues {
		keys, within := strings.Split(name, "."), over
		for i, key := range keys {
			value, set := within[key]
			if within = within.Map(key); within != nil && i < len(keys)-1 {
				continue
			}
			if set && (value == nil || fmt.Sprint(value) != fmt.Sprint(base.Get(keys[:i+1]...))) {
				report.Errorf(strings.Join(keys[:i+1], "."), "cannot be overridden, because %s; remove it from this file", reason)
			}
			break
		}
	}
	if over.Contains("KUBERNETES_SERVICE_") {
		report.Errorf("extraEnv", "KUBERNETES_SERVICE_HOST and its port cannot be overridden, because %s; remove them from this file", dialsTheVIP)
	}
}
