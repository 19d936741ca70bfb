package k3s

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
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
	"syscall"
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

// keyValue is an entry of etcd, as its JSON gateway takes and gives it.
type keyValue struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value,omitempty"`
}

// sealing returns the key in etcd, as k3s derives it, and a cipher for the bootstrap data there.
func sealing(token string) ([]byte, cipher.AEAD) {
	name, secret := sha256.Sum256([]byte(token)), sha256.Sum256([]byte("bootstrap "+token))
	block, _ := aes.NewCipher(secret[:]) // neither fails for a key of this size
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return fmt.Appendf(nil, "/bootstrap/%.6x", name), aead
}

// storeBootstrap puts the CAs in etcd, and so in every snapshot, encrypted with the token.
func (s *server) storeBootstrap(ctx context.Context) error {
	key, aead := sealing(s.bootstrap.Token)
	return s.etcd.Post(ctx, "/v3/kv/put", keyValue{key, aead.Seal(nil, nil, s.bootstrap.encode(), nil)}, nil)
}

// storedBootstrap waits for a quorum. It fails with missing if etcd holds nothing for the token.
func (e etcd) storedBootstrap(ctx context.Context, token string, missing error) (b bootstrap, err error) {
	key, aead := sealing(token)
	var found struct{ KVs []keyValue }
	err = retry(ctx, "etcd to have a quorum", func(ctx context.Context) error { return e.Post(ctx, "/v3/kv/range", keyValue{Key: key}, &found) })
	if err != nil || len(found.KVs) == 0 {
		return b, cmp.Or(err, missing)
	}
	text, err := aead.Open(nil, nil, found.KVs[0].Value, nil)
	err = cmp.Or(err, json.Unmarshal(text, &b))
	return b, err
}

var errOtherToken = errors.New("bootstrap data already found and encrypted with different token")

// reconcile brings the disk of a server up to date with the bootstrap data in etcd.
func (s *server) reconcile(ctx context.Context) error {
	stored, err := s.etcd.storedBootstrap(ctx, s.bootstrap.Token, errors.New("no bootstrap data found in datastore - check server token value"))
	if err = cmp.Or(err, newerOnDisk(stored)); err != nil {
		return err
	}
	s.bootstrap.EncryptionKeys = stored.EncryptionKeys
	return s.bootstrap.save()
}

// newerOnDisk refuses a disk that has seen a rotation of the encryption key which the datastore has not.
func newerOnDisk(stored bootstrap) error {
	var local bootstrap
	if readJSON(bootstrapFile, &local) == nil && len(local.EncryptionKeys) > len(stored.EncryptionKeys) {
		return errors.New(encryptionFile + " newer than datastore and could cause a cluster outage")
	}
	return nil
}

// rotateKeys is `k3s secrets-encrypt rotate-keys`. Each server takes the new key up when it next starts.
// Unlike k3s, it rewrites no Secret, and so it keeps the older keys.
func rotateKeys(ctx context.Context, n *node) error {
	s := &server{node: n, etcd: dialEtcd("127.0.0.1")}
	if err := s.loadBootstrap(ctx); err != nil {
		return err
	}
	s.bootstrap.EncryptionKeys = slices.Insert(s.bootstrap.EncryptionKeys, 0, randomBytes(32))
	if err := s.storeBootstrap(ctx); err != nil {
		return err
	}
	fmt.Println("keys rotated")
	return s.bootstrap.save()
}

// resetCluster is `k3s server --cluster-reset`, from a local file. As in k3s, the
// old data has been moved away by the time that the token is checked.
func resetCluster(ctx context.Context, n *node) error {
	file := n.config.text("cluster-reset-restore-path")
	switch {
	case n.config.text("server") != "":
		return errors.New("cannot perform cluster-reset while server URL is set")
	case file == "" || n.config.on("etcd-s3"):
		return errors.New("the lab's k3s resets only from a local snapshot, with --etcd-s3=false")
	case serverIsActive(ctx):
		return errors.New("listen tcp :6443: bind: address already in use")
	}
	if err := setDataAside(); err != nil {
		return err
	}
	member := n.newMemberName()
	if err := runProgram(ctx, "etcdctl", append([]string{"snapshot", "restore", file}, n.memberFlags(member)...)...); err != nil {
		return err
	}
	// The restored etcd runs on loopback, without the certificates that are still inside it.
	const client = "http://127.0.0.1:2399"
	args := []string{"--name=" + member, "--data-dir=" + etcdDir, "--listen-peer-urls=http://127.0.0.1:2400", "--listen-client-urls=" + client, "--advertise-client-urls=" + client}
	if err := n.spawn(ctx, "etcd", args, syscall.SIGTERM, etcdExit); err != nil {
		return err
	}
	saved, err := etcd{kube.New(client, nil, "")}.storedBootstrap(ctx, n.config.text("token"), errOtherToken)
	if err != nil {
		return err
	}
	if err := errors.Join(writeFile(memberFile, []byte(member)), writeFile(bootstrapFile, saved.encode())); err != nil {
		return err
	}
	log.Print("Managed etcd cluster membership has been reset, restart without --cluster-reset flag now.")
	return nil
}
