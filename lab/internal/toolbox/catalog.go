// Package toolbox gathers the programs that the lab runs. Each comes from the first of: this
// machine, the cache, its maker's own build, conda-forge, Debian, and its source as pinned in tools/.
package toolbox

// Tool is a program and the ways to get it.
type Tool struct {
	Name string
	// Optional tools are for tests and linters, and are gathered only by name.
	Optional bool
	// Private is set when a program of this name on the PATH would be another one.
	Private bool
	// Download is its maker's own build, and File its name there if that is not Name.
	Download Download
	File     string
	// Plugin is its version, if it is a plugin that Pulumi may have installed already.
	Plugin string
	// Conda is a conda-forge package that holds it.
	Conda string
	// Debian lists the packages that may hold it, in the order in which they are tried.
	Debian []string
	// Module is a folder in tools/, and Package the main package to build in it.
	Module, Package, LinkFlags string
	// Tags are its build tags.
	Tags string
	// Embeds is a folder of web pages that its module needs and leaves out. It is built with an empty page there.
	Embeds string
	// CPUSeconds is roughly what its build takes once the tools above it are built.
	CPUSeconds int
}

const (
	kubernetesServer = "kubernetes-server=" + kubernetesVersion
	kubernetesFlags  = "-X k8s.io/component-base/version.gitVersion=v" + kubernetesVersion + " -X k8s.io/component-base/version.gitMajor=1 -X k8s.io/component-base/version.gitMinor=34"
	etcd             = "etcd=3.4.16"
)

// Catalog lists every tool.
var Catalog = []Tool{
	{Name: "etcd", Download: etcdRelease, Conda: etcd, Module: "controlplane", Package: "go.etcd.io/etcd/server/v3", CPUSeconds: 60},
	{Name: "etcdctl", Download: etcdRelease, Conda: etcd, Module: "controlplane", Package: "go.etcd.io/etcd/etcdctl/v3", CPUSeconds: 10},
	kubernetes(Tool{Name: "kube-apiserver", Conda: kubernetesServer, CPUSeconds: 300}),
	kubernetes(Tool{Name: "kube-controller-manager", Conda: kubernetesServer, CPUSeconds: 60}),
	kubernetes(Tool{Name: "kube-scheduler", Conda: kubernetesServer, CPUSeconds: 30}),
	// An installed kubectl is often a link to k3s, or a wrapper that cannot run on a node.
	kubernetes(Tool{Name: "kubectl", Private: true, Conda: "kubernetes-client=" + kubernetesVersion, CPUSeconds: 60}),

	{
		Name: "pulumi-resource-kubernetes", Download: providerRelease, Plugin: providerVersion, Module: "kubernetes", Package: ".", CPUSeconds: 370,
		LinkFlags: "-X main.version=" + providerVersion + " -X github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version.Version=" + providerVersion,
	},
	// The mirror serves it to a server, which installs Cilium with it. An installed one may be of another major version.
	{
		Name: "helm", Private: true, Download: helmRelease, Module: "common", Package: "helm.sh/helm/v3/cmd/helm", CPUSeconds: 60,
		// As in its maker's build. Otherwise it renders charts for Kubernetes 1.20.
		LinkFlags: "-X helm.sh/helm/v3/pkg/chartutil.k8sVersionMinor=36",
	},
	{
		Name: "pulumi", Download: pulumiRelease, Module: "common", Package: "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi", CPUSeconds: 310,
		LinkFlags: "-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v" + pulumiVersion,
	},
	{Name: "pulumi-language-go", Download: pulumiRelease, Module: "languagehost", Package: "github.com/pulumi/pulumi/sdk/v3/go/pulumi-language-go", CPUSeconds: 40},
	{Name: "source-controller", Download: image("fluxcd/source-controller", fluxVersion), Module: "common", Package: "github.com/fluxcd/source-controller", CPUSeconds: 115},
	{Name: "kustomize-controller", Download: image("fluxcd/kustomize-controller", fluxVersion), Module: "common", Package: "github.com/fluxcd/kustomize-controller", CPUSeconds: 10},
	// Kyverno's CLI is installed under the controller's name.
	{Name: "kyverno", Private: true, Download: image("kyverno/kyverno", kyvernoVersion), Module: "common", Package: "github.com/kyverno/kyverno/cmd/kyverno", CPUSeconds: 210},
	{
		Name: "kyverno-background-controller", Download: image("kyverno/background-controller", kyvernoVersion), File: "background-controller",
		Module: "common", Package: "github.com/kyverno/kyverno/cmd/background-controller", CPUSeconds: 15,
	},

	{
		Name: "kubectl-kyverno", Optional: true, Private: true, Download: kyvernoRelease, File: "kyverno",
		Module: "common", Package: "github.com/kyverno/kyverno/cmd/cli/kubectl-kyverno", CPUSeconds: 60,
	},
	// conda-forge has neither of these two. Debian 12's amtool is too old to know url_file.
	{Name: "promtool", Optional: true, Download: prometheusRelease("prometheus", prometheusVersion), Debian: []string{"promtool", "prometheus"}},
	{
		Name: "amtool", Optional: true, Private: true, Download: prometheusRelease("alertmanager", alertmanagerVersion),
		Module: "common", Package: "github.com/prometheus/alertmanager/cmd/amtool", CPUSeconds: 35,
	},
	{
		Name: "alertmanager", Optional: true, Private: true, Download: prometheusRelease("alertmanager", alertmanagerVersion),
		Module: "common", Package: "github.com/prometheus/alertmanager/cmd/alertmanager", Embeds: "ui/app/dist", CPUSeconds: 60,
	},
	{Name: "ntfy", Optional: true, Conda: "ntfy=2.21"},
	{Name: "oauth2-proxy", Optional: true, Download: oauth2ProxyRelease, Conda: "oauth2-proxy=" + oauth2ProxyVersion},
	{Name: "caddy", Optional: true, Conda: "caddy=2.11.2"},
	{Name: "cert-manager", Optional: true, Private: true, Module: "common", Package: "./cert-manager", CPUSeconds: 35},
	{Name: "cilium-agent", Optional: true, Private: true, Module: "cilium", Package: "github.com/cilium/cilium/daemon", CPUSeconds: 400},
	{Name: "cilium-operator-generic", Optional: true, Private: true, Module: "cilium", Package: "github.com/cilium/cilium/operator", Tags: "ipam_provider_operator", CPUSeconds: 100},
	{Name: "cilium-cni", Optional: true, Private: true, Module: "cilium", Package: "github.com/cilium/cilium/plugins/cilium-cni", CPUSeconds: 20},
	// These three are for real k3s. The last two must be static, to be put in an image.
	{Name: "kube-proxy", Optional: true, Download: kubernetesRelease("kube-proxy"), Conda: "kubernetes-node=" + kubernetesVersion},
	{Name: "coredns", Optional: true, Private: true, Conda: "coredns=1.8.4"},
	{Name: "busybox", Optional: true, Private: true, Debian: []string{"busybox-static"}},
	// conda-forge's is too old: its S3 server can lose an upload.
	{Name: "rclone", Optional: true, Private: true, Module: "rclone", Package: ".", CPUSeconds: 60},
	{Name: "flux", Optional: true, Conda: "flux=2.8.8"},
	{Name: "golangci-lint", Optional: true, Conda: "golangci-lint=2.12.2"},
	{Name: "shellcheck", Optional: true, Conda: "shellcheck=0.11.0"},
	{Name: "actionlint", Optional: true, Conda: "actionlint=1.7.12"},
}

// kubernetes fills in what Kubernetes's own programs have in common.
func kubernetes(t Tool) Tool {
	t.Download, t.Module, t.Package, t.LinkFlags = kubernetesRelease(t.Name), "controlplane", "k8s.io/kubernetes/cmd/"+t.Name, kubernetesFlags
	return t
}

// systemPackages maps the system programs that the lab needs to Debian's packages.
var systemPackages = map[string]string{
	"sshd": "openssh-server", "ssh": "openssh-client", "sudo": "sudo", "jq": "jq", "curl": "curl", "openssl": "openssl", "git": "git",
	"ip": "iproute2", "nft": "nftables", "mkfs.ext4": "e2fsprogs", "blkid": "util-linux", "nsenter": "util-linux", "mount": "mount",
}
