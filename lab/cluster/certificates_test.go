//go:build realtools

package cluster_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/render"
	"coldstart/internal/settings"
	"coldstart/lab/cluster/testbed"
	"coldstart/lab/mirror/crds"
)

func TestRealCertManagerIssuesTheWildcardCertificateFromThePrivateCA(t *testing.T) {
	s, problems := settings.LoadFile("../..", "prod")
	require.NoError(t, problems.Err())
	s.Platform.Issuer = settings.IssuerPrivate
	rendered, err := render.Stack("../..", s)
	require.NoError(t, err)
	definitions, err := crds.From(os.Getenv("COLDSTART_UPSTREAM")).Manifest("cert-manager")
	require.NoError(t, err)

	b := bed{testbed.Bare(t)}
	b.Apply(t, definitions)
	b.must(t, "create", "namespace", "gateway")
	b.must(t, "create", "namespace", "cert-manager")
	for _, o := range rendered.Tier(render.Ref{Kind: "Kustomization", Namespace: "flux-system", Name: "gateway"}).Objects {
		if o.Group == "cert-manager.io" {
			manifest, err := json.Marshal(o.Body)
			require.NoError(t, err)
			b.Apply(t, string(manifest))
		}
	}
	// The chart sets this flag to the namespace of its release.
	b.Spawn(t, "cert-manager", "--cluster-resource-namespace=cert-manager")
	b.Await(t, "Certificate is up to date", "get", "certificates", "--namespace=gateway", readyMessage)

	secret := func(namespace, name, key string) []byte {
		text, err := base64.StdEncoding.DecodeString(b.must(t, "get", "secret", name, "--namespace="+namespace, "-o=jsonpath={.data."+strings.ReplaceAll(key, ".", `\.`)+"}"))
		require.NoError(t, err)
		return text
	}
	wildcard, err := tls.X509KeyPair(secret("gateway", "wildcard-tls", "tls.crt"), secret("gateway", "wildcard-tls", "tls.key"))
	require.NoError(t, err)
	trusted := x509.NewCertPool()
	require.True(t, trusted.AppendCertsFromPEM(secret("cert-manager", "private-ca", "ca.crt")))
	chains, err := wildcard.Leaf.Verify(x509.VerifyOptions{Roots: trusted, DNSName: "any-app." + s.Platform.Domain})
	require.NoError(t, err)
	require.Len(t, chains[0], 2)
	require.True(t, chains[0][1].IsCA)
	require.False(t, wildcard.Leaf.IsCA, "the gateway's key could sign for any name")
}
