//go:build realtools

package main

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The scripts share one lab. The one for cert-manager leaves what the real one issued among the lab's logs.
func TestOnARunningCluster(t *testing.T) {
	out := filepath.Join(checkout(), ".lab", "tests", t.Name())
	require.NoError(t, commandLine([]string{"drill", "--out", out, "--jobs=1", "testdata/private-ca.txtar", "testdata/stand-ins.txtar"}))
	pair := func(name string) tls.Certificate {
		file := filepath.Join(out, "drills", "private-ca", "logs", name+".pem")
		found, err := tls.LoadX509KeyPair(file, file)
		require.NoError(t, err)
		return found
	}
	t.Run("real cert-manager makes a private CA that signs only for the domain", func(t *testing.T) {
		earlier, wildcard, ca := pair("earlier"), pair("wildcard"), pair("ca")
		verify := func(leaf *x509.Certificate, trusted tls.Certificate) error {
			roots := x509.NewCertPool()
			roots.AddCert(trusted.Leaf)
			_, err := leaf.Verify(x509.VerifyOptions{Roots: roots})
			return err
		}
		sign := func(template x509.Certificate) *x509.Certificate {
			template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
			der, err := x509.CreateCertificate(rand.Reader, &template, ca.Leaf, wildcard.Leaf.PublicKey, ca.PrivateKey)
			require.NoError(t, err)
			leaf, err := x509.ParseCertificate(der)
			require.NoError(t, err)
			return leaf
		}
		require.Empty(t, earlier.Leaf.PermittedDNSDomains)
		require.False(t, wildcard.Leaf.IsCA, "the gateway's key could sign for any name")
		require.NoError(t, verify(wildcard.Leaf, ca))

		const domain = "home.lab.test"
		renewed := sign(x509.Certificate{DNSNames: []string{"*." + domain}})
		require.NoError(t, verify(renewed, ca))
		require.NoError(t, verify(renewed, earlier), "a device with the earlier certificate must go on working")
		require.Equal(t, earlier.Leaf.SubjectKeyId, renewed.AuthorityKeyId)
		for kind, template := range map[string]x509.Certificate{
			"another site":           {DNSNames: []string{"bank.example"}},
			"a name that ends alike": {DNSNames: []string{"not" + domain}},
			"an IPv4 address":        {IPAddresses: []net.IP{net.ParseIP("192.0.2.1")}},
			"an IPv6 address":        {IPAddresses: []net.IP{net.ParseIP("2001:db8::1")}},
			"an e-mail address":      {EmailAddresses: []string{"boss@work.example"}},
			"a URI":                  {URIs: []*url.URL{{Scheme: "spiffe", Host: "work.example"}}},
		} {
			assert.ErrorContains(t, verify(sign(template), ca), "not authorized to sign for this name", kind)
		}
		assert.NoError(t, verify(pair("moved-wildcard").Leaf, pair("moved-ca")))
	})
}
