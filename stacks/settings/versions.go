package settings

// Versions pins what the stack installs. Stack files repeat them, so that a
// new release of this project never upgrades a cluster by itself.
type Versions struct {
	K3s        string `key:"k3s" default:"v1.36.4+k3s1" doc:"k3s. One minor version at a time, and never down."`
	KubeVip    string `key:"kubeVip" default:"v1.2.3" doc:"kube-vip."`
	Cilium     string `key:"cilium" default:"1.20.1" doc:"The Cilium chart."`
	GatewayAPI string `key:"gatewayApi" default:"v1.6.1" doc:"Gateway API CRDs, standard channel."`
	Flux       string `key:"flux" default:"v2.9.4" doc:"Flux."`
}
