// Package components_test uses each component as another program would, without the stacks package.
package components_test

import (
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"coldstart/components/cilium"
	"coldstart/components/flux"
	"coldstart/components/fluxspec"
	"coldstart/components/k3s"
	"coldstart/components/kubevip"
	"coldstart/components/mocks"
	"coldstart/components/node"
	"coldstart/components/proxmox"
	"coldstart/components/record"
	"coldstart/components/step"
	"coldstart/components/tier"
	"coldstart/components/vm"
)

var vip = netip.MustParseAddr("10.0.0.9")

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func run(t *testing.T, program func(*pulumi.Context)) *mocks.Record {
	t.Helper()
	got, err := mocks.Run(mocks.Options{}, func(ctx *pulumi.Context) error { program(ctx); return nil })
	require.NoError(t, err)
	return got
}

func newNode(ctx *pulumi.Context, n int, opts ...pulumi.ResourceOption) *node.Node {
	address := netip.AddrFrom4([4]byte{10, 0, 0, byte(10 + n)})
	return must(node.NewNode(ctx, fmt.Sprint("c/n", n), node.Args{
		Name: fmt.Sprint("n", n), Address: address, Generation: 1, DNS: []netip.Addr{netip.MustParseAddr("10.0.0.1")},
		SSH: step.Host{Address: address.String(), Port: 22, User: "u"}, Disks: []node.Disk{{Name: "data", GiB: 10, Tags: []string{"fast"}}},
	}, opts...))
}

func k3sArgs(ctx *pulumi.Context, servers ...int) k3s.Args {
	args := k3s.Args{
		VIP: vip, PodCIDR: netip.MustParsePrefix("10.42.0.0/16"), ServiceCIDR: netip.MustParsePrefix("10.96.0.0/16"),
		Release: k3s.Release{Version: "v1.36.4+k3s1"},
	}
	for _, n := range servers {
		args.Servers = append(args.Servers, k3s.Member{Node: newNode(ctx, n), Taints: []string{"a=b:NoSchedule"}})
	}
	return args
}

func newEndpoint(ctx *pulumi.Context, server *node.Node) kubevip.Endpoint {
	return must(kubevip.NewKubeVip(ctx, "c", kubevip.Args{Servers: []*node.Node{server}, VIP: vip, Version: "v1.2.3"})).Endpoint
}

func newAccess(ctx *pulumi.Context) (*k3s.Access, kubevip.Endpoint) {
	cluster := must(k3s.NewK3s(ctx, "c", k3sArgs(ctx, 1)))
	endpoint := newEndpoint(ctx, cluster.ControlHost)
	return must(k3s.NewAccess(ctx, "c", k3s.AccessArgs{Cluster: cluster, Endpoint: endpoint, Context: "home"})), endpoint
}

func newFlux(ctx *pulumi.Context, git flux.Git) *flux.Flux {
	access, _ := newAccess(ctx)
	git.URL, git.Branch = "https://git.test/lab.git", "main"
	return must(flux.NewFlux(ctx, "c", flux.Args{
		Access: access, Install: step.Download{URL: flux.InstallURL("v2.9.4")}, Git: git, AgeKey: pulumi.String("age"), Vars: map[string]string{"A": "b"},
	}))
}

func newVM(ctx *pulumi.Context) *vm.VirtualMachine {
	provider := must(proxmox.NewProvider(ctx, "pve", proxmox.ProviderArgs{Endpoint: "https://pve.test:8006", APIToken: pulumi.String("token")}))
	image := must(vm.NewImage(ctx, "image", vm.ImageArgs{
		Proxmox: provider, Host: "pve", Datastore: "local", FileName: "a.qcow2", URL: "https://images.test/a.img", Checksum: strings.Repeat("a", 64),
	}))
	return must(vm.NewVirtualMachine(ctx, "m", vm.Args{
		Identity: record.Identity{
			Name: "m", Generation: 3, ID: 100, Host: "pve", Address: netip.MustParseAddr("10.0.0.11"), PrefixBits: 24, Gateway: netip.MustParseAddr("10.0.0.1"),
			Root: record.Disk{GiB: 40, Datastore: "lvm"}, Disks: []record.Disk{{Name: "one", GiB: 1, Datastore: "lvm"}, {Name: "two", GiB: 2, Datastore: "zfs"}},
		},
		Proxmox: provider, Image: image, Tags: []string{"b", "a"}, DNS: []netip.Addr{vip}, PublicKeys: []string{"key"},
	}))
}

func upstream(t *testing.T, name string) []byte {
	t.Helper()
	folder := os.Getenv("COLDSTART_UPSTREAM")
	if folder == "" {
		t.Skip("COLDSTART_UPSTREAM does not name a folder of upstream schemas")
	}
	return must(os.ReadFile(filepath.Join(folder, name)))
}

func TestVirtualMachine(t *testing.T) {
	got := run(t, func(ctx *pulumi.Context) { must(newVM(ctx).Restart(ctx, "restart", true)) })
	m := got.Get("m/vm")
	assert.Equal(t, "coldstart:index:VirtualMachine", m.ParentType)
	assert.Equal(t, proxmox.PluginVersion, m.Version)
	assert.True(t, got.DependsOn("m/vm", "image") && got.DependsOn("m/identity", "m/vm") && got.DependsOn("restart", "m/vm"))
	assert.False(t, m.DeleteBeforeReplace, "a replacement that nobody planned fails on the id, and deletes nothing")
	assert.Equal(t, 3.0, m.ReplacementTrigger)
	assert.Subset(t, m.IgnoreChanges, []string{"initialization", "disks[2].speed"})
	for path, want := range map[string]any{
		"rebootAfterUpdate": false, "onBoot": true, "agent.enabled": false, "tags": []any{"a", "b"}, "serialDevices[0].device": "socket",
		"disks[0].importFrom": "local:import/a.qcow2", "disks[1].serial": "one", "disks[2].serial": "two", "disks[2].interface": "scsi2",
		"initialization.ipConfigs[0].ipv4.address": "10.0.0.11/24",
	} {
		assert.Equal(t, want, m.Input(path), path)
	}
	assert.Equal(t, "sha256", got.Get("image").Input("checksumAlgorithm"))
	assert.NotContains(t, got.Get("pve").PlainText(), ":token")
}

func TestNode(t *testing.T) {
	got := run(t, func(ctx *pulumi.Context) { newNode(ctx, 1, pulumi.DependsOn([]pulumi.Resource{newVM(ctx)})) })
	assert.True(t, got.DependsOn("c/n1/first-boot", "m/vm") && got.DependsOn("c/n1/baseline", "c/n1/first-boot"))
	assert.Nil(t, got.Get("c/n1/first-boot").Input("connection.hostKey"))
	assert.Greater(t, got.Get("c/n1/first-boot").Input("connection.dialErrorLimit"), 100.0, "a first boot outlasts the plugin's default")
	assert.Equal(t, "15m15s", got.Get("c/n1/first-boot").CreateTimeout, "or a silent address doubles the wait")
	assert.Equal(t, "ssh-ed25519 key-of-c/n1/first-boot", got.Get("c/n1/baseline").Input("connection.hostKey"))
	assert.Equal(t, "scsi1 data /var/mnt/data 10", got.Get("c/n1/baseline").Var("DISKS"))
}

func TestK3sJoinsOneAtATimeAndToTheFounder(t *testing.T) {
	got := run(t, func(ctx *pulumi.Context) { must(k3s.NewK3s(ctx, "c", k3sArgs(ctx, 2, 3, 1))) })
	assert.Equal(t, "true", got.Get("c/n2/k3s").Var("MAY_FOUND"))
	assert.Contains(t, got.Get("c/founding").Input("input"), `"founder":"n2"`)
	for joiner, before := range map[string]string{"n1": "c/founding", "n3": "c/n1/k3s"} {
		install := got.Get("c/" + joiner + "/k3s")
		assert.True(t, got.DependsOn(install.Name, before), joiner)
		assert.Equal(t, "false", install.Var("MAY_FOUND"))
		assert.Equal(t, "https://10.0.0.12:6443", strings.Fields(install.Var("PEERS"))[0])
	}
	for _, line := range []string{
		"flannel-backend: none", "disable-kube-proxy: true", "disable-network-policy: true", "secrets-encryption: true",
		"nonroot-devices: true", "- traefik", "- servicelb", "- local-storage", "cluster-dns: 10.96.0.10", "node-ip: 10.0.0.13",
	} {
		assert.Contains(t, got.Get("c/n3/k3s").Var("CONFIG"), line+"\n")
	}
}

func TestK3sConfigKeysAreK3sFlags(t *testing.T) {
	flags := map[string][]string{"c/n1/k3s": strings.Fields(string(upstream(t, "k3s/server-flags.txt"))), "c/n2/k3s": strings.Fields(string(upstream(t, "k3s/agent-flags.txt")))}
	got := run(t, func(ctx *pulumi.Context) {
		args := k3sArgs(ctx, 1)
		args.Snapshots = k3s.Snapshots{Schedule: "* * * * *", Retention: 1, S3: &k3s.S3{
			Endpoint: must(url.Parse("http://s3.test")), Bucket: "b", Folder: "f", Region: "r", AccessKey: pulumi.String("a"), SecretKey: pulumi.String("s"),
		}}
		cluster := must(k3s.NewK3s(ctx, "c", args))
		must(k3s.NewWorkers(ctx, "c", k3s.WorkersArgs{
			Cluster: cluster, Endpoint: newEndpoint(ctx, cluster.ControlHost), Members: []k3s.Member{{Node: newNode(ctx, 2), Taints: []string{"a:NoExecute"}}},
		}))
	})
	for name, known := range flags {
		var written map[string]any
		require.NoError(t, yaml.Unmarshal([]byte(got.Get(name).Var("CONFIG")+got.Get(name).Var("REGISTRATION")), &written))
		require.Contains(t, written, "node-taint")
		for key := range written {
			assert.Contains(t, known, key, name)
		}
	}
}

func TestKubeVip(t *testing.T) {
	got := run(t, func(ctx *pulumi.Context) {
		must(kubevip.NewKubeVip(ctx, "c", kubevip.Args{
			Servers: []*node.Node{newNode(ctx, 1), newNode(ctx, 2)}, VIP: vip, Version: "v1.2.3", Interface: "a\"}\n$(b)", RetryPeriod: 3 * time.Second,
		}))
	})
	manifest := got.Get("c/n1/kube-vip").Var("MANIFEST")
	assert.Equal(t, manifest, got.Get("c/n2/kube-vip").Var("MANIFEST"))
	assert.True(t, got.DependsOn("c/vip-answers", "c/n2/kube-vip") && got.DependsOn("c/n2/kube-vip", "c/n2/baseline"))
	assert.Equal(t, "300", got.Get("c/vip-answers").Var("TIMEOUT"))

	var daemonSet struct {
		Spec struct {
			Template struct {
				Spec struct {
					HostNetwork bool `yaml:"hostNetwork"`
					Containers  []struct {
						Env []struct{ Name, Value string }
					}
				}
			}
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(manifest[strings.LastIndex(manifest, "\n---\n"):]), &daemonSet))
	pod, env := daemonSet.Spec.Template.Spec, map[string]string{}
	for _, e := range pod.Containers[0].Env {
		env[e.Name] = e.Value
	}
	assert.True(t, pod.HostNetwork)
	assert.Subset(t, env, map[string]string{
		"address": "10.0.0.9", "KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": "6443", "svc_enable": "false",
		"vip_leaseduration": "15", "vip_renewdeadline": "10", "vip_retryperiod": "3", "vip_interface": "a\"}\n$(b)",
	})
}

func installCilium(host string) (*mocks.Record, error) {
	return mocks.Run(mocks.Options{}, func(ctx *pulumi.Context) error {
		access, endpoint := newAccess(ctx)
		installed, err := cilium.NewCilium(ctx, "c", cilium.Args{
			Access: access, Endpoint: endpoint, Version: "1.20.1", GatewayAPI: step.Download{URL: cilium.GatewayAPIURL("v1.6.1")},
			Values: []byte("{k8sServicePort: 6443, k8sServiceHost: " + host + "}"),
		})
		if err == nil {
			_, err = cilium.NewVerify(ctx, "c", cilium.VerifyArgs{Cilium: installed, Endpoint: endpoint, Server: access.Server, Nodes: []string{"n1"}})
		}
		return err
	})
}

func TestCilium(t *testing.T) {
	got, err := installCilium("10.0.0.9")
	require.NoError(t, err)
	assert.True(t, got.DependsOn("c/gateway-api", "c/vip-answers") && got.DependsOn("c/cilium", "c/gateway-api") && got.DependsOn("c/verify", "c/cilium"))
	assert.Empty(t, got.Get("c/cilium").Input("triggers"), "something could make Pulumi install Cilium again")

	_, err = installCilium("10.0.0.11")
	assert.ErrorContains(t, err, "set k8sServiceHost to the VIP")
	assert.False(t, reflect.TypeFor[k3s.JoinAddress]().ConvertibleTo(reflect.TypeOf(cilium.Args{}.Endpoint)), "a join address could be handed to Cilium")
}

func TestFlux(t *testing.T) {
	got := run(t, func(ctx *pulumi.Context) { newFlux(ctx, flux.Git{Username: "me", Password: pulumi.String("hunter2")}) })
	assert.True(t, got.DependsOn("c/flux-vars", "c/flux-controllers") && got.DependsOn("c/flux-fetch", "c/flux-source"))
	assert.Equal(t, "Enabled", got.Get("c/flux-vars").Input(`metadata.labels["reconcile.fluxcd.io/watch"]`))
	assert.Equal(t, "age", got.Get("c/flux-age-key").Input(`stringData["identity.agekey"]`))
	assert.Equal(t, "hunter2", got.Get("c/flux-git-credentials").Input("stringData.password"))
	assert.NotContains(t, got.Get("c/flux-git-credentials").PlainText(), "hunter2")
	assert.Equal(t, "flux-system", got.Get("c/flux-source").Input("spec.secretRef.name"))

	public := run(t, func(ctx *pulumi.Context) { newFlux(ctx, flux.Git{}) })
	assert.Nil(t, public.Get("c/flux-source").Input("spec.secretRef"))
}

func TestTier(t *testing.T) {
	got := run(t, func(ctx *pulumi.Context) {
		f, spec := newFlux(ctx, flux.Git{}), fluxspec.NewKustomization(fluxspec.Options{Directory: "home", Path: "a", DependsOn: []string{"stale"}})
		first := must(tier.NewTier(ctx, "first", tier.Args{Flux: f, Name: "one", Spec: spec, Await: true}))
		must(tier.NewTier(ctx, "second", tier.Args{Flux: f, Name: "two", Spec: spec, DependsOn: []*tier.Tier{first}}))
	})
	assert.True(t, got.DependsOn("first", "c/flux-fetch") && got.DependsOn("first/wait", "first") && got.DependsOn("second", "first/wait"))
	assert.Equal(t, []any{map[string]any{"name": "one"}}, got.Get("second").Input("spec.dependsOn"))
	assert.Equal(t, "./home/a", got.Get("second").Input("spec.path"))
	assert.NotContains(t, got.Names(), "second/wait")
}

func TestIncompleteArgumentsRegisterNothing(t *testing.T) {
	second := func(_ any, err error) error { return err }
	got := run(t, func(ctx *pulumi.Context) {
		for i, err := range []error{
			second(vm.NewImage(ctx, "x", vm.ImageArgs{})), second(vm.NewVirtualMachine(ctx, "x", vm.Args{})), second(node.NewNode(ctx, "x", node.Args{})),
			second(k3s.NewK3s(ctx, "x", k3s.Args{})), second(k3s.NewWorkers(ctx, "x", k3s.WorkersArgs{})), second(k3s.NewAccess(ctx, "x", k3s.AccessArgs{})),
			second(k3s.NewRetirement(ctx, "x", k3s.RetirementArgs{})), second(kubevip.NewKubeVip(ctx, "x", kubevip.Args{})),
			second(cilium.NewCilium(ctx, "x", cilium.Args{})), second(cilium.NewVerify(ctx, "x", cilium.VerifyArgs{})),
			second(flux.NewFlux(ctx, "x", flux.Args{})), second(tier.NewTier(ctx, "x", tier.Args{})),
		} {
			assert.Error(t, err, "constructor %d", i)
		}
	})
	assert.Empty(t, got.Components)
}
