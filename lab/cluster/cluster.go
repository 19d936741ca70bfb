// Package cluster is everything in the lab that lives above the API server:
// Kubernetes' own controllers, the kubelets, Flux, Kyverno and the platform's
// operators. Parts says which are real.
//
// Nothing here runs because the lab wants it to. A part runs while a pod with
// its image would, and acts only on the objects that the program and Flux applied.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net/netip"
	"os"
	"path/filepath"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"coldstart/lab/cluster/internal/kube"
	"coldstart/lab/internal/proc"
	"coldstart/lab/mirror/crds"
)

// Options say where the cluster is and what to run it with.
type Options struct {
	// Dir receives each process's log, and the timeline.
	Dir string
	// Upstream is the folder of upstream files. Without it, CRDs are schemaless.
	Upstream string
	// Exports holds the folders that stand for NFS shares, as SERVER/PATH.
	Exports string
	// Address is where the API servers can call webhooks on this network namespace.
	Address netip.Addr
	// Access is asked twice a second, and returns false while there is no cluster.
	Access func() (Access, bool) `json:"-"`
	// Datapath is nil where Cilium is a stand-in.
	Datapath *Datapath
	// RealK3s leaves Kubernetes' controllers, the nodes' status and the pods' containers to k3s.
	RealK3s bool
}

// Access is how to reach the API servers as an administrator.
type Access struct {
	// Servers are address:port pairs. Any may be down.
	Servers       []string
	CA, Cert, Key []byte
	// Machines has the id of each running machine's first process, by its name.
	Machines map[string]int
}

// Run serves whatever cluster Access points at, until the context ends. When every
// server is down, all that it started stops too, and starts afresh when one returns.
func Run(ctx context.Context, o Options) error {
	file, err := proc.OpenLog(filepath.Join(o.Dir, "stand-ins.log"))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	logger := log.New(file, "", log.Ltime|log.Lmicroseconds)
	definitions, recorder := crds.From(o.Upstream), newRecorder(o.Dir)

	for ; ctx.Err() == nil; proc.Sleep(ctx, accessPeriod) {
		access, exists := o.Access()
		if !exists {
			continue
		}
		b, err := newBalancer(access, o.Access)
		if err != nil {
			return err
		}
		if b.choose(ctx) {
			s := &session{Options: o, access: access, log: logger, crds: definitions, recorder: recorder, manifests: map[string][]*unstructured.Unstructured{}}
			if err := s.run(ctx, b); err != nil {
				return err
			}
		}
	}
	return nil
}

// session lasts from a first server answering until none does.
type session struct {
	Options
	access   Access
	endpoint string
	scratch  string
	log      *log.Logger
	crds     *crds.Source
	recorder *recorder
	workers  sync.WaitGroup
	// manifests are those that the operators have rendered.
	manifests map[string][]*unstructured.Unstructured
}

func (s *session) run(ctx context.Context, b *balancer) (err error) {
	if s.scratch, err = os.MkdirTemp("", "cluster"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(s.scratch) }()
	ctx, cancel := context.WithCancel(ctx)
	defer s.workers.Wait()
	defer cancel()

	if s.endpoint, err = b.listen(ctx); err != nil {
		return err
	}
	client, err := kube.NewClient(&rest.Config{
		Host:            s.endpoint,
		TLSClientConfig: rest.TLSClientConfig{CAData: s.access.CA, CertData: s.access.Cert, KeyData: s.access.Key},
	})
	if err != nil {
		return err
	}
	cache, err := kube.NewCache(ctx, client, s.log)
	if err := cmp.Or(err, s.furnish(command{name: "helm", user: kube.ServiceAccount("flux-system", "helm-controller")})); err != nil {
		return err
	}
	nodes := reconcileNodes
	if s.RealK3s {
		nodes = s.describeNodes
	} else if err := s.startControlPlane(ctx); err != nil {
		return fmt.Errorf("starting Kubernetes' controllers: %w", err)
	}
	for name, reconcile := range map[string]func(*kube.Pass){
		"kubelet":          newKubelet(s).reconcile,
		"certgen":          reconcileHubbleCertificates,
		"node-status":      nodes,
		"cilium-operator":  (&ciliumOperator{session: s}).reconcile,
		"helm-controller":  newHelmController(s).reconcile,
		"device-plugin":    reconcileDevices,
		"longhorn-manager": s.reconcileLonghorn,
		"cdi-controller":   reconcileCDI,
		"operators":        s.operate(),
		"velero":           reconcileVelero,
		"timeline":         s.recorder.reconcile,
	} {
		s.workers.Go(func() { cache.Loop(name, reconcile) })
	}
	s.log.Print("a server answers: starting")
	s.log.Printf("stopping: %v", b.watch(ctx))
	return nil
}

// register creates a set of CRDs, as the operator that owns them does when it starts.
func (s *session) register(p *kube.Pass, set string) bool {
	return p.Once("CRDs of "+set, nil, func() error {
		manifest, missing := s.crds.Manifest(set)
		definitions, err := kube.Parse(manifest)
		return cmp.Or(missing, err, p.Client.Apply(p, set, definitions...))
	})
}
