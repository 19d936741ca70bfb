package k3s

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"coldstart/lab/internal/pki"
)

const (
	bootstrapFile  = serverDir + "/cred/bootstrap.json"
	encryptionFile = serverDir + "/cred/encryption-config.json"
)

// bootstrap is what the founder makes once, and every other server is given.
type bootstrap struct {
	Token       string
	Authorities map[string]pki.Pair
	// EncryptionKeys has the newest first.
	EncryptionKeys [][]byte
	Critical       map[string]string
}

func newBootstrap(c Config) (b bootstrap, err error) {
	b = bootstrap{Token: c.text("token"), Authorities: map[string]pki.Pair{}, EncryptionKeys: [][]byte{newEncryptionKey()}, Critical: c.critical()}
	for _, name := range []string{"server-ca", "client-ca", "request-header-ca", "etcd/server-ca", "etcd/peer-ca", "service"} {
		if b.Authorities[name], err = pki.NewCA("k3s-" + name); err != nil {
			break
		}
	}
	return b, err
}

func loadBootstrap(c Config) (b bootstrap, err error) {
	text, err := os.ReadFile(bootstrapFile)
	if err = cmp.Or(err, json.Unmarshal(text, &b)); err != nil {
		return b, err
	}
	if c.text("token") != b.Token {
		return b, errors.New("bootstrap data already found and encrypted with different token")
	}
	// A restarted server takes its own config for the cluster's.
	b.Critical = c.critical()
	return b, nil
}

func (s *server) agentToken() string {
	return cmp.Or(s.config.text("agent-token"), s.bootstrap.Token)
}

func (s *server) serviceCIDR() (netip.Prefix, error) {
	return netip.ParsePrefix(s.config.critical()["service-cidr"])
}

// renewalWindow is k3s's CertificateRenewDays.
const renewalWindow = 120 * 24 * time.Hour

// stillGood reports whether k3s keeps a certificate when it starts.
func stillGood(stem string, authority pki.Pair, hosts []string) bool {
	pair, missing := pki.Load(stem)
	cert, broken := pair.TLS()
	return cmp.Or(missing, broken) == nil && time.Until(cert.Leaf.NotAfter) > renewalWindow && authority.Signed(cert.Leaf) &&
		!slices.ContainsFunc(hosts, func(host string) bool { return cert.Leaf.VerifyHostname(host) != nil })
}

// writeCredentials lays out the files that k3s would.
func (s *server) writeCredentials() error {
	services, err := s.serviceCIDR()
	if err != nil {
		return err
	}
	for name, pair := range s.bootstrap.Authorities {
		err = errors.Join(err, pair.Save(tlsDir+"/"+name))
	}
	own := []string{"127.0.0.1", "localhost", s.address, s.name}
	api := append([]string{services.Addr().Next().String(), "kubernetes", "kubernetes.default", "kubernetes.default.svc"}, s.config.list("tls-san")...)
	for _, c := range []struct {
		file, authority, name string
		groups, hosts         []string
	}{
		{"serving-kube-apiserver", "server-ca", "kube-apiserver", nil, append(api, own...)},
		{"client-admin", "client-ca", "system:admin", []string{"system:masters"}, nil},
		{"client-auth-proxy", "request-header-ca", "system:auth-proxy", nil, nil},
		{"etcd/client", "etcd/server-ca", "etcd-client", nil, nil},
		{"etcd/server-client", "etcd/server-ca", "etcd-server", nil, own},
		{"etcd/peer-server-client", "etcd/peer-ca", "etcd-peer", nil, own},
	} {
		if stem, authority := tlsDir+"/"+c.file, s.bootstrap.Authorities[c.authority]; !stillGood(stem, authority, c.hosts) {
			pair, failed := authority.Issue(c.name, c.groups, c.hosts)
			err = errors.Join(err, failed, pair.Save(stem))
		}
	}
	admin, adminErr := pki.Load(Admin)
	ca, encode := s.bootstrap.Authorities["server-ca"].Cert, base64.StdEncoding.EncodeToString
	return errors.Join(err, adminErr, s.bootstrap.save(),
		writeFile(TokenFile, fmt.Appendf(nil, "K10%x::server:%s\n", sha256.Sum256(ca), s.bootstrap.Token)),
		writeFile(AgentTokenFile, fmt.Appendf(nil, "K10%x::node:%s\n", sha256.Sum256(ca), s.agentToken())),
		writeFile(Kubeconfig, fmt.Appendf(nil, adminKubeconfig, encode(ca), encode(admin.Cert), encode(admin.Key))),
	)
}

// save writes the files in cred.
func (b bootstrap) save() error {
	var keys []string
	for i, key := range b.EncryptionKeys {
		keys = append(keys, fmt.Sprintf(`{"name": "key-%d", "secret": %q}`, len(b.EncryptionKeys)-i, base64.StdEncoding.EncodeToString(key)))
	}
	text, err := json.Marshal(b)
	return errors.Join(err, writeFile(bootstrapFile, text),
		writeFile(encryptionFile, fmt.Appendf(nil, encryptionConfig, b.Critical["secrets-encryption-provider"], strings.Join(keys, ", "))))
}

const encryptionConfig = `{"kind": "EncryptionConfiguration", "apiVersion": "apiserver.config.k8s.io/v1", "resources": [
  {"resources": ["secrets"], "providers": [{%q: {"keys": [%s]}}, {"identity": {}}]}]}
`

const adminKubeconfig = `apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: %s
    server: https://127.0.0.1:6443
  name: default
contexts:
- context:
    cluster: default
    user: default
  name: default
current-context: default
kind: Config
users:
- name: default
  user:
    client-certificate-data: %s
    client-key-data: %s
`
