package toolbox

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/settings"
)

// fluxControllers gives, for a release of Flux, the version of source-controller and kustomize-controller in its install.yaml.
var fluxControllers = map[string]string{"v2.9.6": "v1.9.6"}

func TestTheLabRunsTheVersionsOfANewStack(t *testing.T) {
	stack := settings.DefaultVersions()
	assert.Equal(t, fluxControllers[stack.Flux], "v"+fluxVersion, "the controllers of Flux %s", stack.Flux)
	holds := func(file, pin string) {
		text, err := os.ReadFile("../../../" + file)
		require.NoError(t, err)
		assert.True(t, strings.Contains(string(text), pin), "%s must have %q", file, pin)
	}
	holds("components/cilium/cilium.go", "/helm-v"+helmVersion+`"`)

	for _, pin := range []struct{ folder, module, want string }{
		{"cilium", "github.com/cilium/cilium", "v" + stack.Cilium},
		{"cilium", "sigs.k8s.io/gateway-api", stack.GatewayAPI},
		{"common", "github.com/fluxcd/source-controller", "v" + fluxVersion},
		{"common", "github.com/fluxcd/kustomize-controller", "v" + fluxVersion},
		{"common", "github.com/kyverno/kyverno", "v" + kyvernoVersion},
		{"common", "github.com/pulumi/pulumi/pkg/v3", "v" + pulumiVersion},
		{"common", "helm.sh/helm/v3", "v" + helmVersion},
		{"controlplane", "k8s.io/kubernetes", "v" + kubernetesVersion},
	} {
		holds("lab/tools/"+pin.folder+"/go.mod", "\t"+pin.module+" "+pin.want+" ")
	}
}
