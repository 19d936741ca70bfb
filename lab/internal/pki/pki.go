// Package pki makes the lab's certificates.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/util/keyutil"
)

const year = 365 * 24 * time.Hour

// Pair is a certificate and its key, in PEM.
type Pair struct {
	Cert, Key []byte
}

// NewCA returns a self-signed authority.
func NewCA(name string) (Pair, error) {
	return sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: fmt.Sprintf("%s@%d", name, time.Now().Unix())}, NotAfter: time.Now().Add(10 * year),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}, nil)
}

// Issue signs a certificate for a year. With hosts, it can serve as well as dial.
func (p Pair) Issue(name string, groups, hosts []string) (Pair, error) {
	ca, err := p.TLS()
	if err != nil {
		return Pair{}, err
	}
	cert := &x509.Certificate{
		Subject: pkix.Name{CommonName: name, Organization: groups}, NotAfter: time.Now().Add(year),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if len(hosts) > 0 {
		cert.ExtKeyUsage = append(cert.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			cert.IPAddresses = append(cert.IPAddresses, ip)
		} else {
			cert.DNSNames = append(cert.DNSNames, host)
		}
	}
	return sign(cert, &ca)
}

func sign(cert *x509.Certificate, ca *tls.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: cert, PrivateKey: key}
	}
	cert.NotBefore = time.Now().Add(-time.Hour)
	der, certErr := x509.CreateCertificate(rand.Reader, cert, ca.Leaf, key.Public(), ca.PrivateKey)
	keyPEM, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), keyPEM}, errors.Join(certErr, keyErr)
}

// Signed reports whether the authority issued a certificate.
func (p Pair) Signed(cert *x509.Certificate) bool {
	ca, err := p.TLS()
	return err == nil && cert.CheckSignatureFrom(ca.Leaf) == nil
}

// Redate signs one of the authority's certificates again, for the same key, with another end. It returns PEM.
func (p Pair) Redate(cert x509.Certificate, end time.Time) ([]byte, error) {
	ca, err := p.TLS()
	if err != nil {
		return nil, err
	}
	cert.NotBefore, cert.NotAfter = end.Add(-year), end
	der, err := x509.CreateCertificate(rand.Reader, &cert, ca.Leaf, cert.PublicKey, ca.PrivateKey)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}

// TLS parses the pair.
func (p Pair) TLS() (tls.Certificate, error) { return tls.X509KeyPair(p.Cert, p.Key) }

// Save writes stem.crt and stem.key.
func (p Pair) Save(stem string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(stem), 0o700), os.WriteFile(stem+".crt", p.Cert, 0o644), os.WriteFile(stem+".key", p.Key, 0o600))
}

// Load reads what Save wrote.
func Load(stem string) (Pair, error) {
	cert, certErr := os.ReadFile(stem + ".crt")
	key, keyErr := os.ReadFile(stem + ".key")
	return Pair{cert, key}, errors.Join(certErr, keyErr)
}

// ClientConfig trusts ca alone, and presents client if that is a certificate with its key.
func ClientConfig(ca []byte, client Pair) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	config.RootCAs.AppendCertsFromPEM(ca)
	if cert, err := client.TLS(); err == nil {
		config.Certificates = []tls.Certificate{cert}
	}
	return config
}
