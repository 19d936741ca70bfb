package k3s

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"go.yaml.in/yaml/v3"
	"golang.org/x/mod/semver"

	"coldstart/components/component"
	"coldstart/components/kubevip"
	"coldstart/components/node"
)

// Snapshots schedules etcd snapshots. Zero values leave k3s's defaults.
type Snapshots struct {
	Schedule  string
	Retention int
	// S3 also stores them off the nodes.
	S3 *S3
}

// S3 is a bucket for snapshots.
type S3 struct {
	Endpoint               *url.URL
	Bucket, Folder, Region string
	AccessKey, SecretKey   pulumi.StringInput
	// Retention is how many the bucket keeps of all servers together. It defaults to Snapshots.Retention.
	Retention int
}

// config is /etc/rancher/k3s/config.yaml. k3s only logs a key that it does not
// know, so a test holds these to its flag lists.
type config struct {
	Token          string `yaml:"token"`
	Server         string `yaml:"server,omitempty"`
	NodeName       string `yaml:"node-name,omitempty"`
	NodeIP         string `yaml:"node-ip,omitempty"` // pinned, because the VIP shares the interface
	ResolvConf     string `yaml:"resolv-conf"`
	NonrootDevices bool   `yaml:"nonroot-devices"` // or CDI cannot import to a Block volume

	KubeletArgs []string `yaml:"kubelet-arg,omitempty"`

	AgentToken           string   `yaml:"agent-token,omitempty"`
	TLSSAN               []string `yaml:"tls-san,omitempty"`
	ClusterCIDR          string   `yaml:"cluster-cidr,omitempty"`
	ServiceCIDR          string   `yaml:"service-cidr,omitempty"`
	ClusterDNS           string   `yaml:"cluster-dns,omitempty"`
	FlannelBackend       string   `yaml:"flannel-backend,omitempty"`
	DisableKubeProxy     bool     `yaml:"disable-kube-proxy,omitempty"`
	DisableNetworkPolicy bool     `yaml:"disable-network-policy,omitempty"`
	Disable              []string `yaml:"disable,omitempty"`
	SecretsEncryption    bool     `yaml:"secrets-encryption,omitempty"`
	EtcdExposeMetrics    bool     `yaml:"etcd-expose-metrics,omitempty"` // also serves each member's /health
	EtcdArgs             []string `yaml:"etcd-arg,omitempty"`
	SnapshotSchedule     string   `yaml:"etcd-snapshot-schedule-cron,omitempty"`
	SnapshotRetention    int      `yaml:"etcd-snapshot-retention,omitempty"`
	S3                   bool     `yaml:"etcd-s3,omitempty"`
	S3Endpoint           string   `yaml:"etcd-s3-endpoint,omitempty"`
	S3Insecure           bool     `yaml:"etcd-s3-insecure,omitempty"`
	S3Bucket             string   `yaml:"etcd-s3-bucket,omitempty"`
	S3Folder             string   `yaml:"etcd-s3-folder,omitempty"`
	S3Region             string   `yaml:"etcd-s3-region,omitempty"`
	S3Retention          int      `yaml:"etcd-s3-retention,omitempty"`
	S3AccessKey          string   `yaml:"etcd-s3-access-key,omitempty"`
	S3SecretKey          string   `yaml:"etcd-s3-secret-key,omitempty"`

	Others map[string]flagValues `yaml:",inline"`
}

// registration is what k3s reads only when a node first joins.
type registration struct {
	Taints []string `yaml:"node-taint,omitempty"`
}

// registries is /etc/rancher/k3s/registries.yaml.
type registries struct {
	Mirrors map[string]registryMirror `yaml:"mirrors"`
	// Configs is left out of the fingerprint's JSON while it is empty, or every node would restart.
	Configs map[string]registryConfig `yaml:"configs,omitempty" json:",omitempty"`
}

type registryConfig struct {
	Auth Login `yaml:"auth"`
}

type registryMirror struct {
	Endpoint []string `yaml:"endpoint"`
}

// Secrets are the secret parts of the nodes' configuration.
type Secrets struct{ ServerToken, AgentToken, S3AccessKey, S3SecretKey string }

// Fingerprints returns what NodeHistory.Config will be for a server and for a worker, so
// that a program can tell beforehand which nodes restart. Only the plain fields of Args count.
func (a Args) Fingerprints(secrets Secrets, dns []netip.Addr) (server, worker string, err error) {
	server, errServer := a.fingerprint(a.serverConfig(secrets), dns)
	worker, errWorker := a.fingerprint(a.workerConfig(secrets.AgentToken, kubevip.URL(a.VIP)), dns)
	return server, worker, cmp.Or(errServer, errWorker)
}

// serverConfig is the same on every server, as k3s requires.
func (a Args) serverConfig(secrets Secrets) config {
	dns := a.ServiceCIDR.Addr()
	for range 10 {
		dns = dns.Next()
	}
	c := config{
		Token: secrets.ServerToken, AgentToken: secrets.AgentToken, ResolvConf: node.ResolvConf, NonrootDevices: true,
		ClusterCIDR: a.PodCIDR.String(), ServiceCIDR: a.ServiceCIDR.String(), ClusterDNS: dns.String(),
		FlannelBackend: "none", DisableKubeProxy: true, DisableNetworkPolicy: true,
		Disable:           []string{"local-storage", "servicelb", "traefik"},
		SecretsEncryption: true, EtcdExposeMetrics: true,
		// The VIP's lease stands still while etcd elects a leader, which at k3s's own 5 s
		// can push a failover past the lease plus 10 s. This is still twice etcd's default.
		EtcdArgs:         []string{"election-timeout=2000", "heartbeat-interval=200"},
		SnapshotSchedule: a.Snapshots.Schedule, SnapshotRetention: a.Snapshots.Retention,
	}
	// From this minor version, k3s installs Gateway API CRDs of its own choosing.
	if semver.Compare(semver.MajorMinor(a.Release.Version), "v1.37") >= 0 {
		c.Disable = append(c.Disable, "gateway-api-crd")
	}
	if s3 := a.Snapshots.S3; s3 != nil {
		c.S3, c.S3Endpoint, c.S3Insecure = true, s3.Endpoint.Host, s3.Endpoint.Scheme == "http"
		c.S3Bucket, c.S3Folder, c.S3Region, c.S3Retention = s3.Bucket, s3.Folder, s3.Region, cmp.Or(s3.Retention, a.Snapshots.Retention)
		c.S3AccessKey, c.S3SecretKey = secrets.S3AccessKey, secrets.S3SecretKey
	}
	return c.with(a.ServerOptions)
}

func (a Args) workerConfig(token, endpointURL string) config {
	return config{Token: token, Server: endpointURL, ResolvConf: node.ResolvConf, NonrootDevices: true}.with(a.WorkerOptions)
}

// sharedServerConfig holds a config.
func (k *K3s) sharedServerConfig() pulumi.Output {
	secrets := pulumi.StringMap{"token": k.serverToken, "agent": k.agentToken}
	if s3 := k.args.Snapshots.S3; s3 != nil {
		secrets["access"], secrets["secret"] = s3.AccessKey, s3.SecretKey
	}
	return secrets.ToStringMapOutput().ApplyT(func(s map[string]string) config {
		return k.args.serverConfig(Secrets{s["token"], s["agent"], s["access"], s["secret"]})
	})
}

// fingerprint changes when a node must restart to take up its configuration.
// The other servers' names are not in it, so adding a server restarts none.
// It is safe as plain text: the random token in shared salts it.
func (a Args) fingerprint(shared config, dns []netip.Addr) (string, error) {
	text, err := marshal(shared) // as written, so that a new optional key changes nothing
	return component.Digest(text, a.registries(), dns), err
}

func (k *K3s) fingerprint(shared pulumi.Output, n *node.Node) pulumi.StringOutput {
	return pulumi.Unsecret(shared.ApplyT(func(c any) (string, error) { return k.args.fingerprint(c.(config), n.DNS) })).(pulumi.StringOutput)
}

func (t rollout) config() pulumi.StringOutput {
	return t.shared.ApplyT(func(shared any) (string, error) {
		c := shared.(config)
		c.NodeName, c.NodeIP, c.TLSSAN = t.Node.Name, t.Node.Address.String(), slices.Concat(t.names, c.TLSSAN)
		if t.ReservedMiB > 0 {
			c.KubeletArgs = append([]string{fmt.Sprintf("system-reserved=memory=%dMi", t.ReservedMiB)}, c.KubeletArgs...)
		}
		return marshal(c)
	}).(pulumi.StringOutput)
}

func (a Args) registries() registries {
	r := registries{Mirrors: map[string]registryMirror{}, Configs: map[string]registryConfig{}}
	for name, endpoints := range a.Registries {
		r.Mirrors[name] = registryMirror{endpoints}
	}
	for host, login := range a.Logins {
		r.Configs[host] = registryConfig{login}
	}
	return r
}

func marshal(value any) (string, error) {
	text, err := yaml.Marshal(value)
	return string(text), err
}

// Options are further flags of k3s, by name. They must not repeat one that this package sets, unless
// it takes a list: those are added to ours.
type Options map[string][]string

// Login is an account at a container registry.
type Login struct {
	Username string `yaml:"username"`
	Password string `yaml:"password"`
}

// flagValues is written as k3s's own examples are. It reads a few flags early, and those only as single values.
type flagValues []string

// MarshalYAML implements yaml.Marshaler.
func (v flagValues) MarshalYAML() (any, error) {
	if len(v) == 1 {
		return v[0], nil
	}
	return []string(v), nil
}

func (c config) with(options Options) config {
	lists := map[string]*[]string{"kubelet-arg": &c.KubeletArgs, "etcd-arg": &c.EtcdArgs, "tls-san": &c.TLSSAN, "disable": &c.Disable}
	c.Others = map[string]flagValues{}
	for name, values := range options {
		if ours := lists[name]; ours != nil {
			*ours = slices.Concat(*ours, values)
		} else {
			c.Others[name] = values
		}
	}
	return c
}
