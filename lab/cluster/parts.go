package cluster

// Part is one line of a report's account of what was real.
type Part struct {
	Name string `json:"name"`
	Real bool   `json:"real"`
	Note string `json:"note"`
}

// Level says which of the optional parts are real.
type Level struct{ K3s, Cilium, HelmController bool }

// Parts lists what this package and the mirror put in a lab.
func Parts(level Level) []Part {
	network := Part{"Cilium", false, "ready only if its API address answers; assigns pool addresses and Gateway status; carries no traffic and enforces no policy"}
	core := []Part{
		{"k3s", false, "founds or joins as the real config says"},
		{"etcd, kube-apiserver", true, "one of each per server; not the versions inside k3s"},
		{"kube-controller-manager, kube-scheduler", true, "workloads, placement, eviction, garbage collection and claim binding; a silent node is given up after 20 s"},
		{"Flux source and kustomize controllers", true, "run while their pods would, with those pods' arguments and ServiceAccounts"},
		{"kubelets", false, "no container runs; a pod is ready once it has its node, network, Secrets, ConfigMaps and claims"},
	}
	storage := "stores no data"
	if level.K3s {
		core = []Part{
			{"k3s", true, "with its etcd, control plane, kubelet and containerd; no memory limit is enforced"},
			{"CoreDNS, Flux source and kustomize controllers", true, "as pods"},
		}
		network.Note = "ready only if its API address answers; assigns pool addresses and Gateway status; a bridge and kube-proxy carry pods' traffic, and enforce no policy"
		storage = "a volume is a folder that every node has"
	}
	if level.Cilium {
		network = Part{"Cilium", true, "its chart and CNI plugin, and its agents and operator as processes; no Envoy, so a stand-in writes the Gateways' status"}
	}
	helm := Part{"helm-controller", false, "runs the real Helm on those charts, without their hooks, and waits for the workloads"}
	if level.HelmController {
		helm = Part{"helm-controller", true, "as a pod"}
	}
	return append(core, []Part{
		{"git server, SOPS", true, "git's own upload-pack behind SSH and a deploy key; throw-away secrets"},
		{"Kyverno admission and background controllers", true, "one process each, configured from the release's values; no reports"},
		{"charts and operator manifests", false, "the real names, defaults and CRDs; only the values that decide what must exist first"},
		helm,
		{"Flux image controllers", false, "check references; scan and commit nothing"},
		network,
		{"device plugin", false, "offers the devices that a VM had when it started; nothing is opened"},
		{"Longhorn", false, "places, rebuilds and evicts replica records by disk tag and room; " + storage},
		{"KubeVirt, CDI", false, "register their CRDs late, claim scratch space, refuse or adopt an existing claim, and put importer and launcher pods through admission; no guest boots"},
		{"cert-manager, CloudNativePG, Keycloak and Prometheus operators", false, "ready once their Secrets, claims and pods are; no webhooks"},
		{"Velero", false, "keeps claims and their folders' files in a real bucket, if a clone of each has room; syncs, expires and restores backups; runs no schedule"},
		{"NFS share", false, "a folder; with one or a bucket, the gateway and the Jobs that write backups are the real rclone, run with their pods' arguments"},
		{"ExternalDNS, Loki, Alloy, oauth2-proxy, Headlamp", false, "pods and objects only"},
	}...)
}
