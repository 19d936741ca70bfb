// Command provider serves the real Pulumi Kubernetes provider. Upstream's own
// main package embeds generated files that its Go module does not carry.
package main

import "github.com/pulumi/pulumi-kubernetes/provider/v4/pkg/provider"

// version is set at link time.
var version string

func main() {
	provider.Serve("kubernetes", version, []byte("{}"), []byte("{}"))
}
