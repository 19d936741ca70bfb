package testbed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"coldstart/lab/cluster"
	"coldstart/lab/cluster/internal/kube"
	nodekube "coldstart/lab/internal/kube"
	"coldstart/lab/internal/pki"
)

func tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	require.NoError(t, err, "`make test-tools` gathers it")
	return path
}

// Spawn runs a program, with an administrator's KUBECONFIG, until the test ends or the returned function is called.
func (b *Bed) Spawn(t testing.TB, name string, args ...string) (stop func()) {
	t.Helper()
	output, err := os.OpenFile(filepath.Join(b.Logs, name+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	require.NoError(t, err)
	cmd := exec.Command(tool(t, name), args...)
	cmd.Stdout, cmd.Stderr, cmd.Env = output, output, []string{"GOGC=300", "KUBECONFIG=" + b.Kubeconfig}
	require.NoError(t, cmd.Start())
	stop = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		_ = output.Close()
	}
	t.Cleanup(stop)
	return stop
}

func (b *Bed) startServer(t testing.TB) cluster.Access {
	t.Helper()
	dir := t.TempDir()
	ca, err := pki.NewCA("testbed")
	require.NoError(t, err)
	serving, err := ca.Issue("kube-apiserver", nil, []string{"127.0.0.1", b.address.String()})
	require.NoError(t, err)
	admin, err := ca.Issue("admin", []string{"system:masters"}, nil)
	require.NoError(t, err)
	require.NoError(t, ca.Save(filepath.Join(dir, "ca")))
	require.NoError(t, serving.Save(filepath.Join(dir, "serving")))

	b.Spawn(t, "etcd", "--data-dir="+filepath.Join(dir, "etcd"), "--heartbeat-interval=20", "--election-timeout=200")
	b.Spawn(t, "kube-apiserver",
		"--etcd-servers=http://127.0.0.1:2379", "--advertise-address="+b.address.String(), "--service-cluster-ip-range=10.43.0.0/16",
		"--authorization-mode=RBAC", "--allow-privileged", "--enable-priority-and-fairness=false",
		"--default-not-ready-toleration-seconds=10", "--default-unreachable-toleration-seconds=10",
		"--client-ca-file="+dir+"/ca.crt", "--tls-cert-file="+dir+"/serving.crt", "--tls-private-key-file="+dir+"/serving.key",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file="+dir+"/serving.crt", "--service-account-signing-key-file="+dir+"/serving.key")

	const server = "127.0.0.1:6443"
	b.Config = &rest.Config{Host: "https://" + server, TLSClientConfig: rest.TLSClientConfig{CAData: ca.Cert, CertData: admin.Cert, KeyData: admin.Key}}
	b.Kubeconfig = filepath.Join(dir, "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"bed": {Server: b.Config.Host, CertificateAuthorityData: ca.Cert}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"bed": {ClientCertificateData: admin.Cert, ClientKeyData: admin.Key}},
		Contexts:       map[string]*clientcmdapi.Context{"bed": {Cluster: "bed", AuthInfo: "bed"}},
		CurrentContext: "bed",
	}, b.Kubeconfig))
	b.client, err = kube.NewClient(b.Config)
	require.NoError(t, err)
	Eventually(t, "the API server", func() error {
		_, err := kube.Namespaces.Get(t.Context(), b.client, "", corev1.NamespaceNodeLease)
		return err
	})
	return cluster.Access{Servers: []string{server}, CA: ca.Cert, Cert: admin.Cert, Key: admin.Key}
}

// AddNode registers a node with a fast and a bulk disk, and renews its Lease until the returned function is called.
func (b *Bed) AddNode(t testing.TB, name string) (powerOff func()) {
	t.Helper()
	size := corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("8Gi"), "pods": resource.MustParse("110")}
	_, err := kube.Nodes.Create(t.Context(), b.client, &corev1.Node{ObjectMeta: metav1.ObjectMeta{
		Name:   name,
		Labels: map[string]string{corev1.LabelHostname: name, corev1.LabelOSStable: "linux", "node.longhorn.io/create-default-disk": "config"},
		Annotations: map[string]string{
			"node.longhorn.io/default-disks-config": `[{"path":"/var/mnt/data","allowScheduling":true,"tags":["fast","bulk"]}]`,
			nodekube.DisksAnnotation:                `{"data":100}`,
		},
	}})
	require.NoError(t, err)
	require.NoError(t, kube.Nodes.PatchStatus(t.Context(), b.client, "", name, corev1.NodeStatus{
		Capacity: size, Allocatable: size, Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: b.address.String()}},
	}))
	_, err = kube.Leases.Create(t.Context(), b.client, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: name}})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for ; ctx.Err() == nil; time.Sleep(2 * time.Second) {
			now := metav1.NowMicro()
			_ = kube.Leases.Patch(ctx, b.client, corev1.NamespaceNodeLease, name, map[string]coordinationv1.LeaseSpec{"spec": {RenewTime: &now}})
		}
	}()
	return cancel
}

// NodeName is the name of one of the bed's three nodes, from 1.
func NodeName(i int) string { return fmt.Sprint("node-", i) }
