package proxmoxve

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	rpc "github.com/pulumi/pulumi/sdk/v3/proto/go"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"

	binding "coldstart/components/proxmox"
	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/proxmox"
)

const (
	program = "pulumi-resource-proxmoxve"
	token   = "coldstart@pve!test=00000000-0000-0000-0000-000000000000"
)

func TestMain(m *testing.M) {
	if os.Args[0] != program {
		os.Exit(m.Run())
	}
	if err := Serve(nil); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// world is a Proxmox with two hosts, and a plugin that is connected to it.
type world struct {
	*testing.T
	*proxmox.Cluster
	plugin             rpc.ResourceProviderClient
	endpoint, imageURL string
	key                string
}

// withEachPlugin runs a test against the stand-in and against the real plugin, each with a cluster that has an image.
func withEachPlugin(t *testing.T, test func(world)) {
	t.Parallel()
	for _, name := range []string{"stand-in", "real"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			readme, err := os.ReadFile("../../../README.md")
			require.NoError(t, err)
			role, err := proxmox.ParseRole(readme)
			require.NoError(t, err)
			w := world{T: t, Cluster: proxmox.NewCluster(nil, t.TempDir(), token, role...)}
			w.AddHost("pve1")
			w.AddHost("pve2")
			api := httptest.NewTLSServer(w.Handler())
			images := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("image")) }))
			t.Cleanup(api.Close)
			t.Cleanup(images.Close)
			w.endpoint, w.imageURL = api.URL, images.URL+"/a.qcow2"
			_, w.key, err = machine.NewKey()
			require.NoError(t, err)
			w = w.using(name)
			_, err = w.create(binding.FileType, w.image())
			require.NoError(t, err)
			test(w)
		})
	}
}

type quietEngine struct{ rpc.UnimplementedEngineServer }

func (quietEngine) Log(context.Context, *rpc.LogRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

// using starts a plugin as the engine would.
func (w world) using(name string) world {
	path, err := os.Executable()
	if name == "real" {
		if path, err = exec.LookPath(program); err != nil {
			w.Skip("the real " + program + " is not on the PATH")
		}
	}
	require.NoError(w, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(w, err)
	engine := grpc.NewServer()
	rpc.RegisterEngineServer(engine, quietEngine{})
	go func() { _ = engine.Serve(listener) }()
	w.Cleanup(engine.Stop)

	cmd := &exec.Cmd{Path: path, Args: []string{program, listener.Addr().String()}, Env: []string{"HOME=" + w.TempDir()}}
	stdout, err := cmd.StdoutPipe()
	require.NoError(w, err)
	require.NoError(w, cmd.Start())
	w.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	port, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(w, err)
	conn, err := grpc.NewClient("127.0.0.1:"+strings.TrimSpace(port), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(w, err)
	w.Cleanup(func() { _ = conn.Close() })
	w.plugin = rpc.NewResourceProviderClient(conn)
	_, err = w.plugin.Configure(w.Context(), &rpc.ConfigureRequest{Args: w.inputs(`{"endpoint": %q, "apiToken": %q, "insecure": true}`, w.endpoint+"/", token)})
	require.NoError(w, err)
	return w
}

func (w world) inputs(format string, args ...any) *structpb.Struct {
	inputs := &structpb.Struct{}
	require.NoError(w, json.Unmarshal(fmt.Appendf(nil, format, args...), inputs))
	return inputs
}

func (w world) image() *structpb.Struct {
	return w.inputs(`{"nodeName": "pve1", "datastoreId": "local", "contentType": "import", "url": %q, "fileName": "a.qcow2",
		"overwrite": false, "overwriteUnmanaged": true}`, w.imageURL)
}

// vm returns inputs like the program's, after replacing pairs of texts in them.
func (w world) vm(edits ...string) *structpb.Struct {
	return w.inputs(strings.NewReplacer(edits...).Replace(`{"nodeName": "pve1", "vmId": 100, "name": "a", "tags": ["k3s"], "protection": false,
		"onBoot": true, "stopOnDestroy": true, "rebootAfterUpdate": false, "scsiHardware": "virtio-scsi-single", "agent": {"enabled": false},
		"cpu": {"type": "host", "cores": 2}, "memory": {"dedicated": 4096}, "operatingSystem": {"type": "l26"},
		"cdrom": {"fileId": "none", "interface": "ide3"}, "bootOrders": ["scsi0"],
		"disks": [{"interface": "scsi0", "datastoreId": "local-lvm", "size": 40, "importFrom": "local:import/a.qcow2", "discard": "on", "iothread": true}],
		"networkDevices": [{"bridge": "vmbr0", "model": "virtio", "vlanId": 0}], "serialDevices": [{"device": "socket"}],
		"initialization": {"datastoreId": "local-lvm", "dns": {"servers": ["192.0.2.1"]},
			"ipConfigs": [{"ipv4": {"address": "192.0.2.2/24", "gateway": "192.0.2.1"}}], "userAccount": {"username": "u", "keys": [%q]}}}`), w.key)
}

// saved is a resource in Pulumi's state.
type saved struct {
	urn, id         string
	inputs, outputs *structpb.Struct
}

// get returns the output at a path, such as disks[0].size.
func (s *saved) get(text string) any {
	path, _ := resource.ParsePropertyPath(text)
	value, _ := path.Get(resource.NewPropertyValue(s.outputs.AsMap()))
	return value.Mappable()
}

// keepPartial saves the state that comes with a failure, as the engine does.
func (s *saved) keepPartial(err error) {
	for _, detail := range status.Convert(err).Details() {
		if failed, ok := detail.(*rpc.ErrorResourceInitFailed); ok {
			s.id, s.outputs = failed.Id, failed.Properties
		}
	}
}

func (w world) check(s *saved, news *structpb.Struct) *structpb.Struct {
	checked, err := w.plugin.Check(w.Context(), &rpc.CheckRequest{Urn: s.urn, Olds: s.inputs, News: news})
	require.NoError(w, err)
	require.Empty(w, checked.Failures)
	return checked.Inputs
}

func (w world) create(kind string, news *structpb.Struct) (*saved, error) {
	s := &saved{urn: "urn:pulumi:test::test::" + kind + "::a"}
	s.inputs = w.check(s, news)
	created, err := w.plugin.Create(w.Context(), &rpc.CreateRequest{Urn: s.urn, Properties: s.inputs})
	s.id, s.outputs = created.GetId(), created.GetProperties()
	s.keepPartial(err)
	return s, err
}

func (w world) createVM(edits ...string) *saved {
	s, err := w.create(binding.VMType, w.vm(edits...))
	require.NoError(w, err)
	return s
}

var alwaysIgnored = []string{"initialization", "disks[0].importFrom", "disks[0].speed", "disks[0].fileFormat", "disks[1].speed", "disks[1].fileFormat"}

func (w world) diff(s *saved, news *structpb.Struct, ignored ...string) *rpc.DiffResponse {
	diff, err := w.plugin.Diff(w.Context(), &rpc.DiffRequest{
		Urn: s.urn, Id: s.id, Olds: s.outputs, OldInputs: s.inputs, News: w.check(s, news), IgnoreChanges: append(ignored, alwaysIgnored...),
	})
	require.NoError(w, err)
	return diff
}

func (w world) update(s *saved, news *structpb.Struct, ignored ...string) error {
	news = w.check(s, news)
	updated, err := w.plugin.Update(w.Context(), &rpc.UpdateRequest{
		Urn: s.urn, Id: s.id, Olds: s.outputs, OldInputs: s.inputs, News: news, IgnoreChanges: append(ignored, alwaysIgnored...),
	})
	if s.keepPartial(err); err == nil {
		s.inputs, s.outputs = news, updated.Properties
	}
	return err
}

func (w world) refresh(s *saved) error {
	read, err := w.plugin.Read(w.Context(), &rpc.ReadRequest{Urn: s.urn, Id: s.id, Properties: s.outputs, Inputs: s.inputs})
	if err == nil {
		s.id, s.inputs, s.outputs = read.Id, read.Inputs, read.Properties
	}
	return err
}

func (w world) remove(s *saved) error {
	_, err := w.plugin.Delete(w.Context(), &rpc.DeleteRequest{Urn: s.urn, Id: s.id, Properties: s.outputs, OldInputs: s.inputs})
	return err
}

// liveVM is a VM as Proxmox has it.
type liveVM struct{ proxmox.VM }

func (v liveVM) DiskGiB(slot string) int { return proxmox.ParseDrive(v.Config[slot]).GiB() }

// live returns VM 100.
func (w world) live() liveVM {
	all := w.VMs()
	i := slices.IndexFunc(all, func(v proxmox.VM) bool { return v.ID == 100 })
	require.GreaterOrEqual(w, i, 0, "VM 100 does not exist")
	return liveVM{all[i]}
}
