// Package toolbox gathers the programs that the lab runs. Each comes from the
// first of: the PATH, the cache, conda-forge, Debian, and its source as pinned in tools/.
package toolbox

// Tool is a program and the ways to get it.
type Tool struct {
	Name string
	// Optional tools are for tests and linters, and are gathered only by name.
	Optional bool
	// Private is set when a program of this name on the PATH would be another one.
	Private bool
	// Conda is a conda-forge package that holds it.
	Conda string
	// Debian lists the packages that may hold it, in the order in which they are tried.
	Debian []string
	// Module is a folder in tools/, and Package the main package to build in it.
	Module, Package, LinkFlags string
	// Tags are its build tags.
	Tags string
}

const (
	kubernetesServer = "kubernetes-server=1.34.3"
	kubernetesFlags  = "-X k8s.io/component-base/version.gitVersion=v1.34.3 -X k8s.io/component-base/version.gitMajor=1 -X k8s.io/component-base/version.gitMinor=34"
	etcd             = "etcd=3.4.16"
)

// Catalog lists every tool.
var Catalog = []Tool{
	{Name: "etcd", Conda: etcd, Module: "controlplane", Package: "go.etcd.io/etcd/server/v3"},
	{Name: "etcdctl", Conda: etcd, Module: "controlplane", Package: "go.etcd.io/etcd/etcdctl/v3"},
	{Name: "kube-apiserver", Conda: kubernetesServer, Module: "controlplane", Package: "k8s.io/kubernetes/cmd/kube-apiserver", LinkFlags: kubernetesFlags},
	{Name: "kube-controller-manager", Conda: kubernetesServer, Module: "controlplane", Package: "k8s.io/kubernetes/cmd/kube-controller-manager", LinkFlags: kubernetesFlags},
	{Name: "kube-scheduler", Conda: kubernetesServer, Module: "controlplane", Package: "k8s.io/kubernetes/cmd/kube-scheduler", LinkFlags: kubernetesFlags},
	// An installed kubectl is often a link to k3s, or a wrapper that cannot run on a node.
	{Name: "kubectl", Private: true, Conda: "kubernetes-client=1.34.3", Module: "controlplane", Package: "k8s.io/kubernetes/cmd/kubectl", LinkFlags: kubernetesFlags},
	// The mirror serves it to a server, which installs Cilium with it. An installed one may be of another major version.
	{Name: "helm", Private: true, Conda: "kubernetes-helm=3.18.5", Module: "kubernetes", Package: "helm.sh/helm/v3/cmd/helm"},

	{Name: "pulumi", Module: "pulumi", Package: "github.com/pulumi/pulumi/pkg/v3/cmd/pulumi", LinkFlags: "-X github.com/pulumi/pulumi/sdk/v3/go/common/version.Version=v3.277.0"},
	{Name: "pulumi-language-go", Module: "languagehost", Package: "github.com/pulumi/pulumi/sdk/v3/go/pulumi-language-go"},
	{Name: "pulumi-resource-kubernetes", Module: "kubernetes", Package: ".", LinkFlags: "-X main.version=4.34.2 -X github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/version.Version=4.34.2"},
	{Name: "source-controller", Module: "flux", Package: "github.com/fluxcd/source-controller"},
	{Name: "kustomize-controller", Module: "flux", Package: "github.com/fluxcd/kustomize-controller"},
	// Kyverno's CLI is installed under the controller's name.
	{Name: "kyverno", Private: true, Module: "kyverno", Package: "github.com/kyverno/kyverno/cmd/kyverno"},
	{Name: "kyverno-background-controller", Module: "kyverno", Package: "github.com/kyverno/kyverno/cmd/background-controller"},

	{Name: "kubectl-kyverno", Optional: true, Private: true, Module: "kyverno", Package: "github.com/kyverno/kyverno/cmd/cli/kubectl-kyverno"},
	// conda-forge has neither of these two. Debian 12's amtool is too old to know url_file.
	{Name: "promtool", Optional: true, Debian: []string{"promtool", "prometheus"}},
	{Name: "amtool", Optional: true, Private: true, Module: "alertmanager", Package: "github.com/prometheus/alertmanager/cmd/amtool"},
	{Name: "oauth2-proxy", Optional: true, Conda: "oauth2-proxy=7.15.1"},
	{Name: "cilium-agent", Optional: true, Private: true, Module: "cilium", Package: "github.com/cilium/cilium/daemon"},
	{Name: "cilium-operator-generic", Optional: true, Private: true, Module: "cilium", Package: "github.com/cilium/cilium/operator", Tags: "ipam_provider_operator"},
	{Name: "cilium-cni", Optional: true, Private: true, Module: "cilium", Package: "github.com/cilium/cilium/plugins/cilium-cni"},
	{Name: "weed", Optional: true, Conda: "seaweedfs=4.18"},
	{Name: "flux", Optional: true, Conda: "flux=2.8.8"},
	{Name: "golangci-lint", Optional: true, Conda: "golangci-lint=2.12.2"},
	{Name: "shellcheck", Optional: true, Conda: "shellcheck=0.11.0"},
	{Name: "actionlint", Optional: true, Conda: "actionlint=1.7.12"},
}

// buildFlags halve the build: only the packages where these programs spend
// their time are optimised.
var buildFlags = []string{
	"-buildvcs=false", "-gcflags=all=-N -l -dwarf=false", "-gcflags=std=", "-gcflags=go.yaml.in/...=", "-gcflags=gopkg.in/...=",
	"-gcflags=sigs.k8s.io/kustomize/...=", "-gcflags=k8s.io/apimachinery/...=", "-gcflags=google.golang.org/protobuf/...=", "-gcflags=golang.org/x/...=",
}

// systemPackages maps the system programs that the lab needs to Debian's packages.
var systemPackages = map[string]string{
	"sshd": "openssh-server", "ssh": "openssh-client", "sudo": "sudo", "jq": "jq", "curl": "curl", "openssl": "openssl", "git": "git",
	"ip": "iproute2", "nft": "nftables", "mkfs.ext4": "e2fsprogs", "blkid": "util-linux", "nsenter": "util-linux", "mount": "mount",
}
