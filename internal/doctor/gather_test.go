package doctor

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"coldstart/components/record"
	"coldstart/internal/kube"
	"coldstart/internal/observe"
	"coldstart/internal/observe/observetest"
	"coldstart/internal/plan"
	"coldstart/internal/pve"
	"coldstart/internal/run"
	"coldstart/internal/settings"
)

const (
	token = "me@pve!lab=hunter2"
	// patient is never reached, and brief always is.
	patient = time.Minute
	brief   = 20 * time.Millisecond
)

var expiry = time.Now().Add(time.Hour).Truncate(time.Second).UTC()

// newStack has three servers whose addresses are never dialled: every way in is a forward to loopback.
func newStack(t *testing.T, endpoint string) (*observe.Stack, observetest.Key) {
	key := observetest.NewKey(t)
	s, problems := settings.FromConfig("lab", map[string]string{
		"network": `{cidr: 192.0.2.0/24, gateway: 192.0.2.1, vip: 192.0.2.9, loadBalancerPool: 192.0.2.20-192.0.2.30}`,
		"servers": `[{name: a, address: 192.0.2.10, vmId: 210}, {name: b, address: 192.0.2.11, vmId: 211}, {name: c, address: 192.0.2.12, vmId: 212, host: off}]`,
		"proxmox": `{insecure: true, endpoint: "` + endpoint + `"}`, "git": `{url: "https://127.0.0.1/lab.git"}`, "platform": `{domain: lab.invalid}`,
		"proxmoxToken": token, "sshPrivateKey": key.Private,
	}, []string{"proxmoxToken", "sshPrivateKey"})
	require.NoError(t, problems.Err())
	s.API.Forward = observetest.Listen(t, func(c net.Conn) { _ = c.Close() })
	for i := range s.Servers {
		s.Servers[i].SSH = s.API.Forward
	}
	observetest.Command(t, "pulumi", `echo '{"url": "gs://state"}'`)
	stack := &observe.Stack{Reader: observe.NewReader(s), CLI: run.Pulumi{Dir: t.TempDir()}, Export: observe.Export{Snapshot: record.Snapshot{}}}
	stack.Timeout = patient
	return stack, key
}

// newServer is not started yet. It fails the test at any request that could change something.
func newServer(t *testing.T, handle http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, http.MethodGet, r.Method)
		handle(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

func serve(t *testing.T, handle http.HandlerFunc) string {
	server := newServer(t, handle)
	server.StartTLS()
	return server.URL
}

func proxmoxAPI(w http.ResponseWriter, r *http.Request) {
	data, known := map[string]string{
		"/version":                              `{"version": "8.3.5"}`,
		"/cluster/replication":                  `[{"id": "100-0", "guest": 100}]`,
		"/nodes":                                `[{"node": "pve", "status": "online"}, {"node": "off", "status": "offline"}]`,
		"/cluster/resources?type=vm":            `[{"vmid": 100, "name": "forge", "node": "pve", "type": "lxc", "status": "running"}]`,
		"/cluster/nextid?vmid=210":              `"210"`,
		"/cluster/nextid?vmid=212":              `212`,
		"/nodes/pve/storage":                    `[{"storage": "local", "content": "iso,import", "active": 1}, {"storage": "nfs", "active": 0}]`,
		"/nodes/pve/network?type=any_bridge":    `[{"iface": "vmbr0", "type": "bridge", "address": "192.0.2.2"}]`,
		"/nodes/pve/lxc/100/config":             `{"description": "ip=192.0.2.66", "net0": "name=eth0,gw=192.0.2.1,ip=192.0.2.50/24", "net1": "ip=dhcp", "cores": 2}`,
		"/access/permissions?path=%2Fvms%2F210": `{"/vms/210": {"VM.Audit": 1, "VM.Allocate": 0}}`,
	}[strings.TrimPrefix(r.RequestURI, "/api2/json")]
	switch {
	case r.Header.Get("Authorization") != "PVEAPIToken="+token:
		w.WriteHeader(http.StatusUnauthorized)
	case known:
		_, _ = fmt.Fprintf(w, `{"data": %s}`, data)
	case strings.HasSuffix(r.URL.Path, "/permissions"):
		_, _ = io.WriteString(w, `{"data": {}}`)
	case strings.HasSuffix(r.URL.Path, "/nextid"):
		w.WriteHeader(http.StatusBadRequest)
	default:
		w.WriteHeader(595) // what Proxmox answers for a host that is off
	}
}

func TestProxmoxIsRead(t *testing.T) {
	stack, _ := newStack(t, serve(t, proxmoxAPI))
	facts := Gather(t.Context(), stack)
	facts.Places = []Place{{Addresses: []netip.Addr{netip.MustParseAddr("10.0.0.1")}}}
	facts.readProxmox(t.Context(), stack)
	p := facts.Proxmox
	require.NoError(t, p.Err)
	assert.Empty(t, p.Unread, "a host that is off is not asked")
	assert.Equal(t, []pve.Storage{{Name: "local", Content: "iso,import", Active: true}, {Name: "nfs"}}, p.Host("pve").Storages)
	assert.Equal(t, []pve.Bridge{{Name: "vmbr0", Type: "bridge", Address: "192.0.2.2"}}, p.Host("pve").Bridges)
	assert.Equal(t, map[int]bool{210: true, 211: false, 212: true}, p.Free)
	assert.Equal(t, []netip.Addr{netip.MustParseAddr("192.0.2.50")}, p.Guest(100).Config.Addresses())
	assert.Equal(t, "8.3.5", p.TooOld.Version)
	assert.Equal(t, []int{100}, p.Replicated)
	assert.Equal(t, []string{"VM.Allocate", "VM.Audit"}, facts.Granted["/vms/210"], "a privilege that does not propagate still holds")
	assert.Contains(t, facts.Granted, "/")
}

func TestASilentProxmoxIsAFact(t *testing.T) {
	stack, _ := newStack(t, serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	stack.Timeout = brief
	assert.ErrorContains(t, stack.Facts(t.Context()).Proxmox.Err, "no answer within")
}

func TestAStackThatNobodyHasFilledInIsNotProbed(t *testing.T) {
	var contacts atomic.Int32
	stack, _ := newStack(t, serve(t, proxmoxAPI))
	stack.Settings.Servers[0].SSH = observetest.Listen(t, func(c net.Conn) {
		contacts.Add(1)
		_, _ = io.WriteString(c, "SSH-2.0-stranger\r\n")
	})
	facts := Gather(t.Context(), stack)
	require.Len(t, facts.Answering, 1)
	assert.Equal(t, "servers[0].address", facts.Answering[0].Key)
	assert.Nil(t, facts.Cluster)

	stack.Settings.ProxmoxToken = settings.Secret{}
	assert.Nil(t, Gather(t.Context(), stack).Proxmox)
	assert.EqualValues(t, 1, contacts.Load())
}

func TestTheBackendsServerIsFoundWithoutItsCredentials(t *testing.T) {
	for backend, want := range map[string]string{
		"file://~":             "this machine",
		"s3://state?region=eu": "cloud",
		"azblob://state":       "cloud",
		"s3://state?endpoint=NAS.lan:9000&region=eu":  "nas.lan",
		"s3://state?endpoint=https://nas.lan":         "nas.lan",
		"postgres://me:hunter2@db.lan:5432/state?a=b": "db.lan",
		"https://api.pulumi.com":                      "api.pulumi.com",
	} {
		got, inCloud := backendHost(backend, func(string) string { return "" })
		if got == "" {
			got = map[bool]string{true: "cloud", false: "this machine"}[inCloud]
		}
		assert.Equal(t, want, got, backend)
	}
	got, _ := backendHost("s3://state", func(string) string { return "http://nas.lan:9000" })
	assert.Equal(t, "nas.lan", got)
}

// kubeconfigFor starts an API that wants a client certificate, behind a forward.
func kubeconfigFor(t *testing.T, handle http.HandlerFunc) string {
	certificate, key := observetest.SelfSigned(t, expiry)
	pair, err := tls.X509KeyPair(certificate, key)
	require.NoError(t, err)
	server := newServer(t, handle)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("current-context: lab\ncontexts: [{name: lab, context: {cluster: lab, user: lab}}]\n"+
		"clusters: [{name: lab, cluster: {server: %q, tls-server-name: 192.0.2.9, certificate-authority-data: %s}}]\n"+
		"users: [{name: lab, user: {client-certificate-data: %[2]s, client-key-data: %s}}]", server.URL, encode(certificate), encode(key))
}

func TestTheAPIIsReadWithTheKubeconfig(t *testing.T) {
	stack, _ := newStack(t, serve(t, proxmoxAPI))
	stack.Kubeconfig = kubeconfigFor(t, func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case strings.HasSuffix(path, "/kustomizations"):
			_, _ = io.WriteString(w, `{"items": [{"metadata": {"name": "platform"}}]}`)
		case strings.HasSuffix(path, "/helmreleases"):
			_, _ = io.WriteString(w, `{"items": [{"status": {"history": [{"status": "deployed"}]}}]}`)
		case r.URL.Query().Get("labelSelector") == "k8s-app=cilium":
			_, _ = io.WriteString(w, `{"items": [{"spec": {"nodeName": "a"}}]}`)
		case strings.HasSuffix(path, "/certificates"):
			http.NotFound(w, r)
		case strings.HasSuffix(path, "/nodes"):
			w.WriteHeader(http.StatusInternalServerError)
		default:
			_, _ = io.WriteString(w, `{"items": null}`)
		}
	})
	kubeconfig, cluster := readAPI(t.Context(), stack, nil)
	require.NoError(t, kubeconfig.Err)
	assert.Equal(t, expiry, kubeconfig.Client.NotAfter)
	assert.Equal(t, "platform", cluster.Tiers[0].Name)
	assert.Len(t, cluster.Agents, 1, "selectors reach the API")
	assert.Len(t, cluster.Releases, 1)
	assert.NotNil(t, cluster.Pods, "a tier that is not Ready needs explaining")
	assert.NotNil(t, cluster.Certificates, "a kind that is not installed is empty")
	assert.Nil(t, cluster.Nodes, "a list that failed is not")
	assert.Len(t, cluster.Unread, 1)
}

func TestAKubeconfigThatCannotBeUsedIsNotQuoted(t *testing.T) {
	stack, _ := newStack(t, serve(t, proxmoxAPI))
	working := kubeconfigFor(t, http.NotFound)
	for _, stack.Kubeconfig = range []string{"users: hunter2", strings.Replace(working, "client-key-data: ", "client-key-data: AAAA", 1)} {
		kubeconfig, cluster := readAPI(t.Context(), stack, nil)
		assert.Equal(t, kube.ErrUnreadable, kubeconfig.Err)
		assert.Error(t, cluster.Err)
	}
}

func TestAnAPIWithAnotherCertificateIsNotTrusted(t *testing.T) {
	stack, _ := newStack(t, serve(t, proxmoxAPI))
	stack.Kubeconfig = strings.Replace(kubeconfigFor(t, http.NotFound), "192.0.2.9", "other.invalid", 1)
	kubeconfig, _ := readAPI(t.Context(), stack, nil)
	assert.ErrorAs(t, kubeconfig.Err, new(*tls.CertificateVerificationError))
}

func TestARefusedKubeconfigAndADeadServerLeaveAnotherWayIn(t *testing.T) {
	stack, key := newStack(t, serve(t, proxmoxAPI))
	stack.Kubeconfig = kubeconfigFor(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) })
	stack.State.Cluster.Founding = &record.Founding{}
	b := observetest.NewServer(t, key, func(_ string, stdin io.Reader, stdout, stderr io.Writer) int {
		switch program, _ := io.ReadAll(stdin); {
		case strings.Contains(string(program), "ROLE='server'"):
			_, _ = io.WriteString(stdout, `{"service": "active", "health": {"192.0.2.11": {"healthy": true}}}`)
		case strings.Contains(string(program), "cert-manager.io"):
			_, _ = io.WriteString(stderr, "Error from server (NotFound): the server could not find the requested resource")
			return 1
		default:
			_, _ = io.WriteString(stdout, `{"items": [{"metadata": {"name": "through-b"}}]}`)
		}
		return 0
	})
	stack.Settings.Servers[1].SSH = b.Forward
	for _, n := range plan.Nodes(stack.Settings)[:2] {
		stack.State.Machines[n.Name] = record.Machine{Identity: &n.Identity, HostKey: b.HostKey}
	}

	stack.Snapshot["cluster/backups"] = record.Resource{Input: `{"format": 1, "record": "20300101"}`}

	facts := Gather(t.Context(), stack)
	assert.Equal(t, "20300101", facts.BackupFolder)
	assert.ErrorContains(t, facts.Machines["a"].Err, "cannot log in to a")
	assert.ErrorContains(t, facts.Kit, "no recovery kit")
	assert.NotContains(t, facts.Machines, "c", "it has never booted")
	assert.True(t, apierrors.IsUnauthorized(facts.Kubeconfig.Err))
	require.NoError(t, facts.Cluster.Err)
	assert.Empty(t, facts.Cluster.Unread)
	assert.Equal(t, "through-b", facts.Cluster.Nodes[0].Name)
}
