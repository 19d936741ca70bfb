// Package testbed is a cluster for tests that need real Flux or Kyverno but no machines: one
// real etcd and API server, three nodes that exist only as objects, and package cluster on top.
//
// A package that uses it calls Main from TestMain. Beds use fixed ports, so tests that start one cannot run in parallel.
package testbed

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"coldstart/internal/settings"
	"coldstart/lab/cluster"
	"coldstart/lab/cluster/internal/helm"
	"coldstart/lab/cluster/internal/kube"
	"coldstart/lab/mirror"
)

// Patience bounds every wait.
const Patience = 5 * time.Minute

// Bed is a running cluster.
type Bed struct {
	// Config and the file Kubeconfig are an administrator's.
	Config     *rest.Config
	Kubeconfig string
	// Logs holds each process's log and the timeline. Set COLDSTART_TESTBED_LOGS to a folder to keep them.
	Logs string
	// Mirror is the URL of the stand-in charts and manifests.
	Mirror string
	// PowerOff silences a node, by name.
	PowerOff map[string]func()

	address  netip.Addr
	versions settings.Versions
	client   *kube.Client
	kubectl  string
	git      *mirror.Git
	gitHost  string
}

// Start returns a bed with Cilium, Flux, and a GitRepository flux-system that follows Publish.
func Start(t testing.TB) *Bed {
	t.Helper()
	b := Bare(t)
	b.InstallGatewayAPI(t)
	b.InstallCilium(t, map[string]any{"k8sServiceHost": b.Address().String(), "k8sServicePort": 6443})
	b.InstallFlux(t)
	return b
}

// Bare returns a bed whose nodes have no CNI yet.
func Bare(t testing.TB) *Bed {
	t.Helper()
	s, problems := settings.LoadFile(projectRoot(t), "prod")
	require.NoError(t, problems.Err())
	return start(t, netip.MustParseAddr("192.0.2.1"), s.Versions)
}

func start(t testing.TB, address netip.Addr, versions settings.Versions) *Bed {
	t.Helper()
	require.True(t, sealed(), "the test bed needs user namespaces, and testbed.Main in TestMain")
	tools := cluster.ToolsIn()
	require.NoError(t, tools.Check(), "`make test-tools` gathers the tools")
	b := &Bed{address: address, versions: versions, Logs: t.TempDir(), kubectl: tool(t, "kubectl"), PowerOff: map[string]func(){}}
	if keep := os.Getenv("COLDSTART_TESTBED_LOGS"); keep != "" {
		b.Logs = filepath.Join(keep, t.Name())
		require.NoError(t, os.RemoveAll(b.Logs))
		require.NoError(t, os.MkdirAll(b.Logs, 0o755))
	}
	require.NoError(t, ip("address", "replace", address.String()+"/32", "dev", "lo"))
	access := b.startServer(t)

	upstream := os.Getenv("COLDSTART_UPSTREAM")
	web := httptest.NewServer(mirror.New(mirror.Options{Upstream: upstream, Versions: versions}))
	t.Cleanup(web.Close)
	b.Mirror = web.URL

	var err error
	b.git, err = mirror.NewGit(t.TempDir())
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	b.gitHost = listener.Addr().String()
	go func() { _ = b.git.Serve(t.Context(), listener) }()

	ended := make(chan error)
	go func() {
		ended <- cluster.Run(t.Context(), cluster.Options{
			Dir: b.Logs, Upstream: upstream, Address: address, Tools: tools,
			Access: func() (cluster.Access, bool) { return access, true },
		})
	}()
	t.Cleanup(func() { require.NoError(t, <-ended) })
	for i := 1; i <= 3; i++ {
		b.PowerOff[NodeName(i)] = b.AddNode(t, NodeName(i))
	}
	return b
}

// Address is where the API server answers, besides loopback: the bed's VIP.
func (b *Bed) Address() netip.Addr { return b.address }

func projectRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	require.NoError(t, err)
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "Pulumi.prod.yaml")); err == nil {
			return dir
		}
	}
	t.Fatal("the test is not inside the project")
	return ""
}

// Eventually fails the test unless check comes to return nil.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(Patience); ; time.Sleep(250 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s: %v", Patience, what, err)
		}
	}
}

func (b *Bed) download(t testing.TB, path string) []byte {
	t.Helper()
	response, err := http.Get(b.Mirror + "/" + path)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, "%s: %s", path, body)
	return body
}

func (b *Bed) apply(t testing.TB, objects []*unstructured.Unstructured) {
	t.Helper()
	var definitions, rest []*unstructured.Unstructured
	for _, object := range objects {
		if object.GetKind() == kube.CRDs.Kind {
			definitions = append(definitions, object)
		} else {
			rest = append(rest, object)
		}
	}
	require.NoError(t, b.client.Register(t.Context(), definitions))
	require.NoError(t, b.client.Apply(t.Context(), "testbed", "default", rest...))
}

func parse(t testing.TB, manifest []byte) []*unstructured.Unstructured {
	t.Helper()
	objects, err := kube.Parse(manifest)
	require.NoError(t, err)
	return objects
}

// Apply applies a YAML stream, its CRDs first.
func (b *Bed) Apply(t testing.TB, manifest string) {
	t.Helper()
	b.apply(t, parse(t, []byte(manifest)))
}

// Kubectl runs the real kubectl and returns what it printed. An error holds its complaint.
func (b *Bed) Kubectl(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, b.kubectl, args...)
	var stderr bytes.Buffer
	cmd.Env, cmd.Stderr = []string{"KUBECONFIG=" + b.Kubeconfig, "HOME=" + filepath.Dir(b.Kubeconfig)}, &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("kubectl %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

// Await waits until kubectl's output contains want, and returns that output.
func (b *Bed) Await(t testing.TB, want string, args ...string) (out string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("%q from kubectl %s", want, strings.Join(args, " ")), func() (err error) {
		if out, err = b.Kubectl(args...); err == nil && !strings.Contains(out, want) {
			err = fmt.Errorf("got %q", out)
		}
		return err
	})
	return out
}

// InstallGatewayAPI applies the standard channel's CRDs.
func (b *Bed) InstallGatewayAPI(t testing.TB) {
	t.Helper()
	b.apply(t, parse(t, b.download(t, "github.com/kubernetes-sigs/gateway-api/releases/download/"+b.versions.GatewayAPI+"/standard-install.yaml")))
}

// InstallCilium installs or upgrades the bootstrap release, without waiting for it.
func (b *Bed) InstallCilium(t testing.TB, values map[string]any) {
	t.Helper()
	chart, err := helm.Load(bytes.NewReader(b.download(t, "helm.cilium.io/cilium-"+b.versions.Cilium+".tgz")))
	require.NoError(t, err)
	_, err = helm.Release{Name: "cilium", Namespace: "kube-system", StorageNamespace: "kube-system"}.Install(t.Context(), b.client, chart, values)
	require.NoError(t, err)
}

// InstallFlux installs Flux and its git source, and waits for the real controllers.
func (b *Bed) InstallFlux(t testing.TB) {
	t.Helper()
	manifest := b.download(t, "github.com/fluxcd/flux2/releases/download/"+b.versions.Flux+"/install.yaml")
	b.apply(t, parse(t, bytes.ReplaceAll(manifest, []byte("args: ["), []byte("args: [--requeue-dependency=1s, "))))
	b.Publish(t, t.TempDir())
	b.Apply(t, fmt.Sprintf(`
apiVersion: v1
kind: Secret
metadata: {name: flux-system, namespace: flux-system}
stringData: {identity: %q, known_hosts: %q}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: flux-system, namespace: flux-system}
spec: {url: %q, ref: {branch: main}, interval: 1h, secretRef: {name: flux-system}}
`, b.git.DeployKey, b.git.KnownHosts(b.gitHost), b.git.URL(b.gitHost)))
	for _, name := range []string{"source-controller", "kustomize-controller"} {
		Eventually(t, name, func() error {
			d, err := kube.Deployments.Get(t.Context(), b.client, "flux-system", name)
			if err == nil && d.Status.ReadyReplicas == 0 {
				err = fmt.Errorf("it has no ready pod; see %s", b.Logs)
			}
			return err
		})
	}
}

type source = kube.Object[struct{}, struct {
	Handled  string `json:"lastHandledReconcileAt"`
	Artifact struct {
		Revision string `json:"revision"`
	} `json:"artifact"`
}]

var sources = kube.Custom[source]("source.toolkit.fluxcd.io/v1", "GitRepository", "gitrepositories")

// Publish makes dir the repository's content, and returns the revision once Flux has fetched it.
func (b *Bed) Publish(t testing.TB, dir string) (revision string) {
	t.Helper()
	require.NoError(t, b.git.Publish(t.Context(), dir, "main", "Publish"))
	request := time.Now().Format(time.RFC3339Nano)
	patch := map[string]map[string]map[string]string{"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": request}}}
	if err := sources.Patch(t.Context(), b.client, "flux-system", "flux-system", patch); err != nil {
		require.ErrorContains(t, err, "not found")
		return ""
	}
	Eventually(t, "Flux to fetch the commit", func() error {
		s, err := sources.Get(t.Context(), b.client, "flux-system", "flux-system")
		if err != nil {
			return err
		}
		if revision = s.Status.Artifact.Revision; s.Status.Handled != request || revision == "" {
			return fmt.Errorf("not yet; see %s", b.Logs)
		}
		return nil
	})
	return revision
}
