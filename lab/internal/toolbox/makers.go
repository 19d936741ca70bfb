package toolbox

import (
	"runtime"
	"strings"
)

// Download is a build that a tool's maker publishes.
type Download struct {
	// Address is the URL of a program or of a .tar.gz archive, or the reference of a container image.
	Address string
	// Checksums is the URL of a file's SHA-256 checksum. An image has none, since its registry publishes digests.
	Checksums string
}

// The releases that are downloaded.
const (
	alertmanagerVersion   = "0.34.1"
	busyBoxVersion        = "1.37.0"
	etcdVersion           = "3.6.4"
	fluxVersion           = "1.9.6"
	helmControllerVersion = "1.6.4"
	helmVersion           = "3.21.4"
	kubernetesVersion     = "1.34.3"
	kyvernoVersion        = "1.19.1"
	oauth2ProxyVersion    = "7.15.1"
	prometheusVersion     = "3.14.0"
	providerVersion       = "4.34.2"
	pulumiVersion         = "3.277.0"
)

// Each comment names the file in the maker's repository that gives these names.
var (
	// scripts/build-binary.sh and scripts/release.sh
	etcdRelease = github("etcd-io/etcd", etcdVersion, "etcd-v{version}-linux-"+runtime.GOARCH+".tar.gz", "SHA256SUMS")
	// scripts/get-helm-3
	helmRelease = withChecksum("https://get.helm.sh/helm-v" + helmVersion + "-linux-" + runtime.GOARCH + ".tar.gz")
	// .goreleaser.yml
	kyvernoRelease = github("kyverno/kyverno", kyvernoVersion, "kyverno-cli_v{version}_linux_"+architecture("x86_64")+".tar.gz", "checksums.txt")
	// dist.sh
	oauth2ProxyRelease = github("oauth2-proxy/oauth2-proxy", oauth2ProxyVersion,
		"oauth2-proxy-v{version}.linux-"+runtime.GOARCH+".tar.gz", "oauth2-proxy-v{version}.linux-"+runtime.GOARCH+".tar.gz-sha256sum.txt")
	// .goreleaser.yml, which leaves the list of checksums its default name
	providerRelease = github("pulumi/pulumi-kubernetes", providerVersion,
		"pulumi-resource-kubernetes-v{version}-linux-"+runtime.GOARCH+".tar.gz", "pulumi-kubernetes_{version}_checksums.txt")
	// .goreleaser.yml and .github/workflows/sign.yml
	pulumiRelease = github("pulumi/pulumi", pulumiVersion, "pulumi-v{version}-linux-"+architecture("x64")+".tar.gz", "pulumi-{version}-checksums.txt")
)

// prometheusRelease follows promu, which packs each of the Prometheus project's programs.
func prometheusRelease(project, version string) Download {
	return github("prometheus/"+project, version, project+"-{version}.linux-"+runtime.GOARCH+".tar.gz", "sha256sums.txt")
}

func kubernetesRelease(program string) Download {
	return withChecksum("https://dl.k8s.io/release/v" + kubernetesVersion + "/bin/linux/" + runtime.GOARCH + "/" + program)
}

// image follows Flux's .goreleaser.yaml and Kyverno's Makefile. Their controllers are static programs, and run outside the image.
func image(repository, version string) Download {
	return Download{Address: "ghcr.io/" + repository + ":v" + version}
}

func github(repository, version, file, checksums string) Download {
	address := func(name string) string {
		return "https://github.com/" + repository + "/releases/download/v" + version + "/" + strings.ReplaceAll(name, "{version}", version)
	}
	return Download{address(file), address(checksums)}
}

func withChecksum(address string) Download { return Download{address, address + ".sha256"} }

// architecture is this machine's, for a maker that has its own word for amd64.
func architecture(amd64 string) string {
	if runtime.GOARCH == "amd64" {
		return amd64
	}
	return runtime.GOARCH
}
