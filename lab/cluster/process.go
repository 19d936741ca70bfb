package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"coldstart/lab/internal/cilium"
	"coldstart/lab/internal/proc"
)

// command is a real program and how to run it.
type command struct {
	name, path string
	args, env  []string
	// user is who the API server takes it for. Empty is the administrator.
	user string
	// readiness is a loopback URL that answers 200 once it serves. Empty means at once.
	readiness string
	// files are put in its data folder.
	files map[string]string
	// node is where it runs, and server the API server that it dials. Without them, it runs here.
	node   *cilium.Node
	server string
}

// process keeps a command running, as a kubelet would its container.
type process struct {
	command
	ready  atomic.Bool
	cancel context.CancelFunc
	done   chan struct{}
}

func (p *process) stop() {
	p.cancel()
	<-p.done
}

// furnish writes a command's files and its kubeconfig.
func (s *session) furnish(c command) error {
	err := os.MkdirAll(s.dataDir(c.name), 0o700)
	for name, text := range c.files {
		err = cmp.Or(err, os.WriteFile(filepath.Join(s.dataDir(c.name), name), []byte(text), 0o600))
	}
	return cmp.Or(err, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: cmp.Or(c.server, s.endpoint), CertificateAuthorityData: s.access.CA}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {ClientCertificateData: s.access.Cert, ClientKeyData: s.access.Key, Impersonate: c.user}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	}, s.kubeconfig(c.name)))
}

// start runs the command until the context ends, and calls changed when its readiness does.
func (s *session) start(ctx context.Context, c command, changed func()) (*process, error) {
	home := filepath.Join(s.scratch, c.name)
	if err := s.furnish(c); err != nil {
		return nil, err
	}
	output, err := proc.OpenLog(filepath.Join(s.Dir, c.name+".log"))
	if err != nil {
		return nil, err
	}
	p := &process{command: c, done: make(chan struct{})}
	ctx, p.cancel = context.WithCancel(ctx)
	s.workers.Go(func() {
		defer close(p.done)
		defer func() { _ = output.Close() }()
		for ; ctx.Err() == nil; proc.Sleep(ctx, 2*time.Second) {
			cmd := exec.CommandContext(ctx, c.path, c.args...)
			cmd.Dir, cmd.Stdout, cmd.Stderr = home, output, output
			// Less garbage collection and no idle threads: the lab is short of processor time, not memory.
			cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home, "KUBECONFIG=" + s.kubeconfig(c.name), "GOGC=300", "GOMAXPROCS=1"}, c.env...)
			cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
			if err := p.runOnce(ctx, cmd, changed); ctx.Err() == nil {
				s.log.Printf("%s ended (%v): see %s", c.name, err, output.Name())
			}
		}
	})
	return p, nil
}

func (s *session) dataDir(name string) string { return filepath.Join(s.scratch, name, "data") }

func (s *session) kubeconfig(name string) string { return filepath.Join(s.scratch, name, "kubeconfig") }

// probeClient verifies no certificate, like a kubelet's probe. It only ever dials this host.
var probeClient = &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
	DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // see above
}}

func (p *process) runOnce(ctx context.Context, cmd *exec.Cmd, changed func()) error {
	start, client := cmd.Start, probeClient
	if p.node != nil {
		start = func() error { return p.node.Start(cmd) }
		client = &http.Client{Timeout: probeClient.Timeout, Transport: &http.Transport{DisableKeepAlives: true, DialContext: p.node.Network.DialContext}}
	}
	if err := start(); err != nil {
		return err
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	defer changed()
	defer p.ready.Store(false)
	for {
		select {
		case err := <-exited:
			return err
		case <-time.After(250 * time.Millisecond):
		}
		if p.readiness == "" || answers(ctx, client, p.readiness) {
			p.ready.Store(true)
			changed()
			return <-exited
		}
	}
}

// controllers are those of kube-controller-manager that the platform's health depends on.
var controllers = []string{
	"deployment-controller", "replicaset-controller", "statefulset-controller", "daemonset-controller", "job-controller",
	"serviceaccount-controller", "clusterrole-aggregation-controller", "namespace-controller", "garbage-collector-controller",
	"disruption-controller", "node-lifecycle-controller", "taint-eviction-controller",
	"persistentvolume-binder-controller", "persistentvolumeclaim-protection-controller", "persistentvolume-protection-controller",
}

func (s *session) startControlPlane(ctx context.Context) error {
	enabled, ranges := controllers, []string(nil)
	if s.Datapath != nil {
		enabled = append(slices.Clone(enabled), "endpointslice-controller", "node-ipam-controller")
		ranges = []string{"--allocate-node-cidrs", "--cluster-cidr=" + s.Datapath.PodCIDR.String()}
	}
	for _, c := range []command{
		{name: "kube-controller-manager", path: "kube-controller-manager", args: append(ranges,
			"--controllers="+strings.Join(enabled, ","), "--use-service-account-credentials",
			"--node-monitor-period=1s", fmt.Sprintf("--node-monitor-grace-period=%s", nodeGrace), "--node-eviction-rate=10",
			"--kube-api-qps=200", "--kube-api-burst=400",
		)},
		{name: "kube-scheduler", path: "kube-scheduler"},
	} {
		c.args = append(c.args, "--kubeconfig="+s.kubeconfig(c.name), "--leader-elect=false", "--secure-port=0")
		if _, err := s.start(ctx, c, func() {}); err != nil {
			return err
		}
	}
	return nil
}
