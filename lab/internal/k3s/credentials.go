package k3s

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/netip"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"coldstart/lab/internal/kube"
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

func (s *server) newBootstrap(context.Context) (err error) {
	log.Print("Managed etcd cluster initializing")
	s.bootstrap = bootstrap{Token: s.config.text("token"), Authorities: map[string]pki.Pair{}, EncryptionKeys: [][]byte{randomBytes(32)}, Critical: s.config.critical()}
	for _, name := range []string{"server-ca", "client-ca", "request-header-ca", "etcd/server-ca", "etcd/peer-ca", "service"} {
		if s.bootstrap.Authorities[name], err = pki.NewCA("k3s-" + name); err != nil {
			break
		}
	}
	return err
}

func (s *server) loadBootstrap(context.Context) (err error) {
	if err = readJSON(bootstrapFile, &s.bootstrap); err == nil && s.config.text("token") != s.bootstrap.Token {
		return errOtherToken
	}
	// A restarted server takes its own config for the cluster's.
	s.bootstrap.Critical = s.config.critical()
	return err
}

func randomBytes(count int) []byte {
	value := make([]byte, count)
	_, _ = rand.Read(value)
	return value
}

// serviceAddress is that of the Service kubernetes. The API server refuses a range that does not parse.
func (s *server) serviceAddress() string {
	services, _ := netip.ParsePrefix(s.bootstrap.Critical["service-cidr"])
	return services.Masked().Addr().Next().String()
}

// dial takes the stems of an authority's and a client's files. If either is missing, every request fails.
func dial(address, authority, client string) *kube.Client {
	ca, _ := pki.Load(authority)
	pair, _ := pki.Load(client)
	return kube.New("https://"+address, pki.ClientConfig(ca.Cert, pair), "")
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

// writeCredentials writes the certificates, the tokens and the admin's kubeconfig.
func (s *server) writeCredentials() (err error) {
	for name, pair := range s.bootstrap.Authorities {
		err = errors.Join(err, pair.Save(tlsDir+"/"+name))
	}
	own := []string{"127.0.0.1", "localhost", s.address, s.name}
	api := append([]string{s.serviceAddress(), "kubernetes", "kubernetes.default", "kubernetes.default.svc"}, s.config.list("tls-san")...)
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
	ca := s.bootstrap.Authorities["server-ca"].Cert
	kubeconfig, encodeErr := clientcmd.Write(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"default": {Server: "https://127.0.0.1:6443", CertificateAuthorityData: ca}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"default": {ClientCertificateData: admin.Cert, ClientKeyData: admin.Key}},
		Contexts:  map[string]*clientcmdapi.Context{"default": {Cluster: "default", AuthInfo: "default"}}, CurrentContext: "default",
	})
	return errors.Join(err, adminErr, encodeErr, s.bootstrap.save(),
		writeFile(TokenFile, fmt.Appendf(nil, "K10%x::server:%s\n", sha256.Sum256(ca), s.bootstrap.Token)),
		writeFile(AgentTokenFile, fmt.Appendf(nil, "K10%x::node:%s\n", sha256.Sum256(ca), s.bootstrap.Critical["agent-token"])),
		writeFile(Kubeconfig, kubeconfig),
	)
}

func (b bootstrap) encode() []byte {
	text, _ := json.Marshal(b) // strings and bytes always encode
	return text
}

// save writes the files in cred.
func (b bootstrap) save() error {
	var keys []string
	for i, key := range b.EncryptionKeys {
		keys = append(keys, fmt.Sprintf(`{"name": "key-%d", "secret": %q}`, len(b.EncryptionKeys)-i, base64.StdEncoding.EncodeToString(key)))
	}
	return errors.Join(writeFile(bootstrapFile, b.encode()),
		writeFile(encryptionFile, fmt.Appendf(nil, encryptionConfig, b.Critical["secrets-encryption-provider"], strings.Join(keys, ", "))))
}

const encryptionConfig = `{"kind": "EncryptionConfiguration", "apiVersion": "apiserver.config.k8s.io/v1", "resources": [
  {"resources": ["secrets"], "providers": [{%q: {"keys": [%s]}}, {"identity": {}}]}]}
`
