package settings

// Platform configures what Flux installs.
type Platform struct {
	Domain      string `key:"domain" required:"true" doc:"Services are published as <name>.<domain>."`
	LabelPrefix string `key:"labelPrefix" default:"coldstart.dev" doc:"Prefix of the labels that the policies read."`
	VMs         VMs    `key:"vms"`
}

// VMs is KubeVirt and CDI.
type VMs struct {
	Enabled bool `key:"enabled" default:"true" doc:"Run virtual machines on the cluster."`
}

func (v *validator) platform() {}
