package k3s

import (
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"coldstart/lab/internal/kube"
	"coldstart/lab/internal/pki"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/systemd"
)

//go:embed coredns.yaml
var coreDNS []byte

// server is a running k3s server.
type server struct {
	*node
	member    string
	bootstrap bootstrap
	etcd      etcd
	admin     *kube.Client
	// founding is true in the one start that makes the cluster.
	founding bool
	// applied holds each manifest's digest, as of its last successful apply.
	applied map[string][sha256.Size]byte
	// reread is when the manifests that have been applied were last read again.
	reread time.Time
}

func runServer(ctx context.Context, n *node) error { return narrated(ctx, n, serve) }

func serve(ctx context.Context, n *node) error {
	if n.config.on("cluster-reset") {
		return resetCluster(ctx, n)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	s := &server{node: n, applied: map[string][sha256.Size]byte{}}

	initial, peer, err := s.prepare(ctx)
	if err != nil {
		return err
	}
	store, err := s.startEtcd(initial, fail)
	if err != nil {
		return err
	}
	defer store.stop(10 * time.Second)
	if peer != nil {
		if err := s.promote(ctx, *peer); err != nil {
			return err
		}
	}
	if err := s.reconcile(ctx); err != nil {
		return err
	}
	api, err := s.startAPIServer(fail)
	if err != nil {
		return err
	}
	defer api.stop(0)
	if err := retry(ctx, "the API server", s.ready); err != nil {
		return err
	}
	// An API server that refuses a flag ends k3s before this, and leaves etcd data with which no later start succeeds.
	if s.founding {
		if err := retry(ctx, "etcd to take the bootstrap data", s.storeBootstrap); err != nil {
			return err
		}
	}
	if err := s.supervise(ctx, fail); err != nil {
		return err
	}
	if err := cmp.Or(writeFile(serverDir+"/manifests/coredns.yaml", coreDNS), s.scheduleSnapshots(ctx)); err != nil {
		return err
	}
	go every(ctx, 15*time.Second, "Watching learners", s.dropStalledLearners())
	go every(ctx, 500*time.Millisecond, "Applying manifests", s.applyManifests)
	go every(ctx, time.Second, "Reconciling nodes", s.reconcileNodes)
	systemd.Notify()
	log.Print("k3s is up and running")

	k, err := s.startKubelet(ctx, "127.0.0.1", s.bootstrap.Token)
	if err != nil {
		return err
	}
	go every(ctx, 500*time.Millisecond, "Running kube-vip", (&vipRunner{kubelet: k, api: s.admin}).sync)
	if err := retry(ctx, "the node's roles", s.labelNode); err != nil {
		return err
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

// ready keeps the log to one line, where the API server lists every check.
func (s *server) ready(ctx context.Context) error {
	err := s.admin.Get(ctx, "/readyz", nil)
	if apierrors.IsInternalError(err) {
		return errors.New("not ready yet")
	}
	return err
}

// prepare founds, joins or resumes. It returns etcd's first members, and for a
// joiner the peer that it joins through.
func (s *server) prepare(ctx context.Context) (initial []string, peer *etcd, err error) {
	if err := bury(); err != nil {
		return nil, nil, err
	}
	_, noData := os.Stat(etcdDir + "/member/wal")
	mode, err := s.config.startMode(noData == nil)
	if err != nil {
		return nil, nil, err
	}
	var via string
	switch mode {
	case resume:
		s.bootstrap, err = loadBootstrap(s.config)
	case found:
		log.Print("Managed etcd cluster initializing")
		s.founding = true
		s.bootstrap, err = newBootstrap(s.config)
	case join:
		log.Printf("Joining the cluster at %s", s.config.text("server"))
		via, err = s.fetchBootstrap(ctx)
	}
	if err != nil {
		return nil, nil, err
	}
	if err := s.writeCredentials(); err != nil {
		return nil, nil, err
	}
	admin, adminErr := pki.Load(Admin)
	config, configErr := pki.ClientConfig(s.bootstrap.Authorities["server-ca"].Cert, admin)
	s.admin = kube.New("https://127.0.0.1:6443", config, "")
	var nameErr error
	s.member, nameErr = s.memberName()
	s.etcd, err = dialEtcd("127.0.0.1")
	if err = cmp.Or(err, adminErr, configErr, nameErr); err != nil || mode != join {
		return []string{s.member + "=" + s.peerURL()}, nil, err
	}
	remote, err := dialEtcd(via)
	if err == nil {
		initial, err = s.enrol(ctx, remote)
	}
	return initial, &remote, err
}

// fetchBootstrap returns the own address of the server that answered.
func (s *server) fetchBootstrap(ctx context.Context) (string, error) {
	host, err := joinHost(s.config.text("server"))
	if err != nil {
		return "", err
	}
	supervisor, err := dialSupervisor(ctx, host, s.config.text("token"))
	if err != nil {
		return "", err
	}
	var answer bootstrapAnswer
	if err := supervisor.Get(ctx, "/bootstrap", &answer); err != nil {
		return "", fmt.Errorf("failed to validate token: %w", err)
	}
	s.bootstrap = answer.Bootstrap
	if answer.AgentToken != s.agentToken() {
		return "", errors.New("agent-token differs from the other servers'")
	}
	return answer.Address, cmp.Or(s.config.mismatch(s.bootstrap.Critical), newerOnDisk(s.bootstrap))
}

func joinHost(server string) (string, error) {
	u, err := url.Parse(server)
	if err != nil || u.Scheme != "https" || u.Port() != "6443" {
		return "", fmt.Errorf("failed to get CA certs: no k3s server listens at %q, which is not https://HOST:6443", server)
	}
	return u.Hostname(), nil
}

func (s *server) startAPIServer(exited func(error)) (*child, error) {
	services, err := s.serviceCIDR()
	if err != nil {
		return nil, err
	}
	args := []string{
		"--secure-port=6443", "--advertise-address=" + s.address, "--service-cluster-ip-range=" + services.String(),
		"--anonymous-auth=false", "--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged",
		"--etcd-servers=https://127.0.0.1:2379", "--kubelet-preferred-address-types=InternalIP", "--profiling=false",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local", "--api-audiences=https://kubernetes.default.svc.cluster.local,k3s",
		"--requestheader-allowed-names=system:auth-proxy", "--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group", "--requestheader-extra-headers-prefix=X-Remote-Extra-",
		// Saves processor time; one small cluster has no clients to rank.
		"--enable-priority-and-fairness=false",
		// Pods leave a dead node after seconds, not five minutes, to keep drills short.
		"--default-not-ready-toleration-seconds=10", "--default-unreachable-toleration-seconds=10",
	}
	for flag, file := range map[string]string{
		"tls-cert-file": "serving-kube-apiserver.crt", "tls-private-key-file": "serving-kube-apiserver.key", "client-ca-file": "client-ca.crt",
		"etcd-cafile": "etcd/server-ca.crt", "etcd-certfile": "etcd/client.crt", "etcd-keyfile": "etcd/client.key",
		"service-account-key-file": "service.key", "service-account-signing-key-file": "service.key",
		"requestheader-client-ca-file": "request-header-ca.crt", "proxy-client-cert-file": "client-auth-proxy.crt", "proxy-client-key-file": "client-auth-proxy.key",
	} {
		args = append(args, fmt.Sprintf("--%s=%s/%s", flag, tlsDir, file))
	}
	if s.config.on("secrets-encryption") {
		args = append(args, "--encryption-provider-config="+encryptionFile)
	}
	return spawn("kube-apiserver", append(args, s.config.flags("kube-apiserver-arg")...), func(error) {
		exited(shutdown{errors.New("apiserver exited: " + lastWords("kube-apiserver"))})
	})
}

// applyManifests applies each file that has changed. Removing one deletes nothing. k3s looks every 15 s,
// and so does this for a file that it knows. It takes a new file at once, which keeps a cold build short.
func (s *server) applyManifests(ctx context.Context) (err error) {
	due := time.Since(s.reread) >= 15*time.Second
	if due {
		s.reread = time.Now()
	}
	paths, _ := filepath.Glob(serverDir + "/manifests/[^.]*")
	for _, path := range paths {
		name, _, _ := strings.Cut(filepath.Base(path), ".")
		text, unreadable := os.ReadFile(path)
		digest := sha256.Sum256(text)
		last, known := s.applied[path]
		if unreadable != nil || known && (!due || last == digest) || slices.Contains(s.config.list("disable"), name) ||
			!slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(path)) {
			continue
		}
		if strings.Contains(name, "_") {
			err = errors.Join(err, fmt.Errorf("%s: %q is not a valid name for an Addon", path, name))
			continue
		}
		_, failed := proc.Output(exec.CommandContext(ctx, program("kubectl"), "--kubeconfig", Kubeconfig, "--cache-dir=/tmp/k3s",
			"apply", "--server-side", "--force-conflicts", "--validate=false", "--field-manager=deploy", "--filename", path))
		if err = errors.Join(err, failed); failed == nil {
			s.applied[path] = digest
			log.Printf("Applied manifest at %q", path)
		}
	}
	if err != nil {
		proc.Sleep(ctx, 3*time.Second)
	}
	return err
}
