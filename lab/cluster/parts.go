package cluster

// Part is one line of a report's account of what was real.
type Part struct {
	Name string `json:"name"`
	Real bool   `json:"real"`
	Note string `json:"note"`
}

// Parts lists what this package and the mirror put in a lab.
func Parts(realCilium bool) []Part {
	network := Part{"Cilium", false, "ready only if its API address answers; assigns pool addresses and Gateway status; carries no traffic and enforces no policy"}
	if realCilium {
		network = Part{"Cilium", true, "its chart, agents, operator and CNI plugin; no Envoy, so a stand-in writes the Gateways' status"}
	}
	return []Part{
		{"kube-controller-manager, kube-scheduler", true, "workloads, placement, eviction, garbage collection and claim binding; a silent node is given up after 20 s"},
		{"Flux source and kustomize controllers", true, "run while their pods would, with those pods' arguments and ServiceAccounts"},
		{"git server, SOPS", true, "git's own upload-pack behind SSH and a deploy key; throw-away secrets"},
		{"Kyverno admission and background controllers", true, "one process each, configured from the release's values; no reports"},
		{"kubelets", false, "no container runs; a pod is ready once it has its node, network, Secrets, ConfigMaps and claims"},
		{"charts and operator manifests", false, "the real names, defaults and CRDs; only the values that decide what must exist first"},
		{"helm-controller", false, "renders those charts, keeps Helm's release records and waits for the workloads"},
		{"Flux image controllers", false, "check references; scan and commit nothing"},
		network,
		{"device plugin", false, "offers the devices that a VM had when it started; nothing is opened"},
		{"Longhorn", false, "places, rebuilds and evicts replica records by disk tag and room; stores no data"},
		{"KubeVirt, CDI", false, "register their CRDs late, claim scratch space, refuse or adopt an existing claim, and put importer and launcher pods through admission; no guest boots"},
		{"cert-manager, CloudNativePG, Keycloak and Prometheus operators", false, "ready once their Secrets, claims and pods are; no webhooks"},
		{"Velero", false, "keeps claims, with no data, in a real bucket, if a clone of each has room; syncs, expires and restores backups; runs no schedule"},
		{"ExternalDNS, Loki, Alloy, oauth2-proxy, Headlamp", false, "pods and objects only"},
	}
}
