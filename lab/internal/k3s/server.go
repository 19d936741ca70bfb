package k3s

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"coldstart/lab/internal/kube"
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
	// peer is the address of the server that this one joins through, and others are the members there, each as NAME=URL.
	peer   string
	others []string
	etcd   etcd
	admin  *kube.Client
	// vipExit is the status of the last kube-vip that this run of k3s started.
	vipExit atomic.Int32
	// firstSeen is when each member of etcd was first listed, by id.
	firstSeen map[string]time.Time
	// applied holds each manifest's time of change, as of its last successful apply.
	applied map[string]time.Time
}

func serve(ctx context.Context, n *node) error {
	if n.config.on("cluster-reset") {
		return resetCluster(ctx, n)
	}
	if _, err := os.Stat(tombstone); err == nil {
		log.Print("Tombstone file has been detected, removing data dir to rejoin the cluster")
		if err := setDataAside(); err != nil {
			return err
		}
	}
	_, noData := os.Stat(etcdDir + "/member/wal")
	mode, err := n.config.startMode(noData == nil)
	if err != nil {
		return err
	}
	s := &server{node: n, firstSeen: map[string]time.Time{}, applied: map[string]time.Time{}}
	steps := map[start][]step{
		resume: {s.loadBootstrap, s.prepare, s.startEtcd, s.reconcile, s.startAPIServer},
		join:   {s.fetchBootstrap, s.prepare, s.enrol, s.startEtcd, retrying("promotion from learner", s.promote), s.reconcile, s.startAPIServer},
		// An API server that refuses a flag ends k3s before the last step, and leaves etcd data with which no later start succeeds.
		found: {s.newBootstrap, s.prepare, s.startEtcd, retrying("etcd", s.etcdAnswers), s.startAPIServer, retrying("etcd to take the bootstrap data", s.storeBootstrap)},
	}
	if err := inOrder(ctx, append(steps[mode], s.supervise, s.scheduleSnapshots)...); err != nil {
		return err
	}
	go every(ctx, 15*time.Second, "Watching learners", s.dropStalledLearners)
	go every(ctx, 100*time.Millisecond, "Applying manifests", s.applyManifests)
	go every(ctx, time.Second, "Reconciling nodes", s.reconcileNodes)
	systemd.Notify()
	log.Print("k3s is up and running")

	if err := s.startKubelet(ctx, "127.0.0.1"); err != nil {
		return err
	}
	go every(ctx, 500*time.Millisecond, "Running kube-vip", s.runVIP)
	_ = retry(ctx, "the node's roles", s.labelNode) // It fails only when ctx has ended.
	<-ctx.Done()
	return context.Cause(ctx)
}

// prepare lays out the files that k3s would, and makes the clients that use them.
func (s *server) prepare(context.Context) (err error) {
	s.member, err = remembered(memberFile, s.newMemberName())
	err = cmp.Or(err, s.writeCredentials(), writeFile(serverDir+"/manifests/coredns.yaml", coreDNS))
	s.admin, s.etcd = dial("127.0.0.1:6443", ServerCA, Admin), dialEtcd("127.0.0.1")
	return err
}

func (s *server) fetchBootstrap(ctx context.Context) error {
	log.Printf("Joining the cluster at %s", s.config.text("server"))
	supervisor, err := s.dialSupervisor(ctx, s.config.serverHost())
	if err != nil {
		return err
	}
	var answer bootstrapAnswer
	if err := supervisor.Get(ctx, "/bootstrap", &answer); err != nil {
		return fmt.Errorf("failed to validate token: %w", err)
	}
	s.bootstrap, s.peer = answer.Bootstrap, answer.Address
	return cmp.Or(s.config.mismatch(s.bootstrap.Critical), newerOnDisk(s.bootstrap))
}

var klogHeader = regexp.MustCompile(`^[IWEF]\d{4} [^\]]*\] `)

// startAPIServer returns when the API server is ready.
func (s *server) startAPIServer(ctx context.Context) error {
	args := []string{
		"--secure-port=6443", "--advertise-address=" + s.address, "--service-cluster-ip-range=" + s.bootstrap.Critical["service-cidr"],
		"--anonymous-auth=false", "--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged",
		"--etcd-servers=https://127.0.0.1:2379", "--kubelet-preferred-address-types=InternalIP", "--profiling=false",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local", "--api-audiences=https://kubernetes.default.svc.cluster.local,k3s",
		"--requestheader-allowed-names=system:auth-proxy", "--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group", "--requestheader-extra-headers-prefix=X-Remote-Extra-",
		// These save processor time. One small cluster has no clients to rank, no slow network, and no reader of etcd's size.
		"--enable-priority-and-fairness=false", "--feature-gates=APIResponseCompression=false",
		"--etcd-count-metric-poll-period=0", "--etcd-db-metric-poll-interval=0",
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
	err := s.spawn(ctx, "kube-apiserver", append(args, s.config.flags("kube-apiserver-arg")...), os.Kill, func(output string) error {
		return shutdown{errors.New("apiserver exited: " + klogHeader.ReplaceAllString(proc.Tail(output, 1), ""))}
	})
	if err != nil {
		return err
	}
	return retry(ctx, "the API server", func(ctx context.Context) error {
		err := s.admin.Get(ctx, "/readyz", nil)
		if apierrors.IsInternalError(err) {
			return errors.New("not ready yet") // one line, where the API server lists every check
		}
		return err
	})
}

// applyManifests applies each file that has changed. Removing one deletes nothing. k3s looks every 15 s, so a step
// must not count on a change at once. Here a changed file waits for 3 s and a new one not at all, which keeps drills short.
func (s *server) applyManifests(ctx context.Context) (err error) {
	paths, _ := filepath.Glob(serverDir + "/manifests/[^.]*")
	for _, path := range paths {
		name, _, _ := strings.Cut(filepath.Base(path), ".")
		info, gone := os.Stat(path)
		last, known := s.applied[path]
		if gone != nil || known && (last.Equal(info.ModTime()) || time.Since(info.ModTime()) < 3*time.Second) ||
			slices.Contains(s.config.list("disable"), name) || !slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(path)) {
			continue
		}
		if strings.Contains(name, "_") {
			err = errors.Join(err, fmt.Errorf("%s: %q is not a valid name for an Addon", path, name))
			continue
		}
		failed := runProgram(ctx, "kubectl", "--kubeconfig", Kubeconfig, "--cache-dir=/tmp/k3s",
			"apply", "--server-side", "--force-conflicts", "--validate=false", "--field-manager=deploy", "--filename", path)
		if err = errors.Join(err, failed); failed == nil {
			s.applied[path] = info.ModTime()
			log.Printf("Applied manifest at %q", path)
		}
	}
	if err != nil {
		proc.Sleep(ctx, time.Second)
	}
	return err
}
