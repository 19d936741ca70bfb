package proxmox

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/proc"
)

const testToken = "u@pve!t=1"

var everything = strings.Fields(`Sys.Audit Sys.Modify SDN.Use Datastore.Allocate Datastore.AllocateSpace Datastore.AllocateTemplate Datastore.Audit
	VM.Allocate VM.Audit VM.PowerMgmt VM.Config.CDROM VM.Config.CPU VM.Config.Cloudinit VM.Config.Disk VM.Config.HWType VM.Config.Memory
	VM.Config.Network VM.Config.Options`)

type testAPI struct {
	*testing.T
	*Cluster
}

// newAPI returns a cluster of two hosts, with VM 100 running on the first.
func newAPI(t *testing.T) testAPI {
	a := testAPI{t, NewCluster(nil, t.TempDir(), testToken, everything...)}
	a.addHost("a").volumes["local:import/a.qcow2"] = 1
	a.AddHost("b")
	a.ok("POST /nodes/a/qemu", newVM(t, 100)...)
	a.ok("POST /nodes/a/qemu/100/status/start")
	return a
}

func encodedKey(t *testing.T) string {
	_, key, err := machine.NewKey()
	require.NoError(t, err)
	return strings.ReplaceAll(url.QueryEscape(key), "+", "%20")
}

func newVM(t *testing.T, id int, more ...string) []string {
	return append([]string{
		fmt.Sprint("vmid=", id), "name=one", "boot=order=scsi0", "memory=1024", "cores=2", "serial0=socket", "net0=virtio,bridge=vmbr0", "ide2=local-lvm:cloudinit",
		"scsi0=local-lvm:0,import-from=local:import/a.qcow2", "ipconfig0=ip=192.0.2.2/24,gw=192.0.2.1", "ciuser=u", "sshkeys=" + encodedKey(t),
	}, more...)
}

// call returns the status and body of an answer. For a task it returns the outcome, as "task OK".
func (a testAPI) call(line string, parameters ...string) string {
	method, path, _ := strings.Cut(line, " ")
	form := url.Values{}
	for _, parameter := range parameters {
		name, value, _ := strings.Cut(parameter, "=")
		form.Set(name, value)
	}
	request, answer := httptest.NewRequest(method, "/api2/json"+path, strings.NewReader(form.Encode())), httptest.NewRecorder()
	request.Header.Set("Authorization", "PVEAPIToken="+testToken)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	a.Handler().ServeHTTP(answer, request)
	var started struct{ Data string }
	if _ = json.Unmarshal(answer.Body.Bytes(), &started); !strings.HasPrefix(started.Data, "UPID:") {
		return fmt.Sprint(answer.Code, " ", answer.Body)
	}
	var outcome string
	require.NoError(a, proc.Wait(a.Context(), line, time.Minute, func() error {
		defer a.lock()()
		if outcome = a.tasks[started.Data].ExitStatus; outcome == "" {
			return fmt.Errorf("%s is running", started.Data)
		}
		return nil
	}))
	return "task " + outcome
}

func (a testAPI) ok(line string, parameters ...string) {
	a.Helper()
	require.Regexp(a, "^(200 |task OK$)", a.call(line, parameters...))
}

// vm returns VM 100.
func (a testAPI) vm() VM { return a.VMs()[0] }

const (
	putConfig = "PUT /nodes/a/qemu/100/config"
	setPower  = "POST /nodes/a/qemu/100/status/"
)

func TestRefusals(t *testing.T) {
	for _, test := range []struct {
		want, line string
		parameters []string
	}{
		{"400 .*colour.*not defined in schema", putConfig, []string{"colour=red"}},
		{"400 .*not defined in schema", setPower + "shutdown", []string{"force=1"}},
		{"400 .*name.*invalid format", putConfig, []string{"name=a_b"}},
		{"400 .*sshkeys.*invalid format", putConfig, []string{"sshkeys=ssh-ed25519+AAAA"}},
		{"500 .*SSH public key validation", putConfig, []string{"sshkeys=nonsense"}},
		{"500 .*only root", putConfig, []string{"args=-S"}},
		{"400 .*colour.*not defined in schema", putConfig, []string{"scsi1=local-lvm:1,colour=red"}},
		{"400 .*pcie.*not defined in schema", putConfig, []string{"usb0=mapping=stick,pcie=1"}},
		{"400 .*invalid configuration ID", putConfig, []string{"hostpci0=mapping=1"}},
		{"500 .*storage 'zfs' does not exist", "GET /nodes/a/storage/zfs/content", nil},
		{"501 ", "GET /cluster/resources?type=storage", nil},
		{"500 .*invalid bootorder", putConfig, []string{"boot=order=scsi7"}},
		{"500 .*storage 'zfs' does not exist", putConfig, []string{"scsi1=zfs:1"}},
		{"400 .*does not support vm images", putConfig, []string{"scsi1=local:1"}},
		{`403 .*\(/, Sys.Console\)`, "POST /nodes/a/qemu", newVM(t, 101, "ide3=cdrom,media=cdrom")},
		{"500 .*VM 100 already exists on node 'a'", "POST /nodes/b/qemu", newVM(t, 100)},
		{"task unable to create VM 101 - cannot import", "POST /nodes/b/qemu", newVM(t, 101)},
		{"task unable .*no static address", "POST /nodes/a/qemu", newVM(t, 101, "ipconfig0=ip=dhcp")},
		{"task shrinking", "PUT /nodes/a/qemu/100/resize", []string{"disk=scsi0", "size=2G"}},
		{"task VM 100 already running", setPower + "start", nil},
		{"500 .*is running - destroy failed", "DELETE /nodes/a/qemu/100", nil},
		{"500 .*nodes/b/qemu-server/100.conf' does not exist", "GET /nodes/b/qemu/100/config", nil},
		{"500 .*hostname lookup 'c' failed", "GET /nodes/c/qemu", nil},
		{"501 ", "GET /cluster/ceph", nil},
	} {
		a := newAPI(t)
		before := a.vm()
		require.Regexp(t, "^"+test.want, a.call(test.line, test.parameters...))
		require.Equal(t, before, a.vm(), test.want)
		require.Len(t, a.vms, 1, test.want)
	}
}

func TestAnotherTokenIsRefused(t *testing.T) {
	a := newAPI(t)
	a.token = "u@pve!t=2"
	require.Regexp(t, "^401 ", a.call("GET /version"))
}

func TestACallRecordsExactlyThePrivilegesWithoutWhichItFails(t *testing.T) {
	for want, call := range map[string][]string{
		"VM.Allocate VM.Config.Disk VM.Config.HWType VM.Config.Options VM.Config.Memory VM.Config.CPU VM.Config.Network SDN.Use Datastore.AllocateSpace": append([]string{"POST /nodes/a/qemu"}, newVM(t, 101)...),

		"":                                       {putConfig, "sshkeys=" + encodedKey(t)},
		"VM.Config.CDROM":                        {putConfig, "ide3=none,media=cdrom"},
		"VM.Config.Cloudinit":                    {"PUT /nodes/a/qemu/100/cloudinit"},
		"VM.Config.Disk Datastore.AllocateSpace": {"PUT /nodes/a/qemu/100/resize", "disk=scsi0", "size=4G"},
		"Datastore.Allocate":                     {"DELETE /nodes/a/storage/local/content/local:import%2Fa.qcow2"},
		"VM.PowerMgmt":                           {setPower + "stop"},
	} {
		var failsWithout []string
		for _, privilege := range everything {
			a := newAPI(t)
			if a.Revoke(privilege); strings.Contains(a.call(call[0], call[1:]...), "Permission check failed") {
				failsWithout = append(failsWithout, privilege)
			}
		}
		require.ElementsMatch(t, strings.Fields(want), failsWithout, call[0])
		a := newAPI(t)
		a.ok(call[0], call[1:]...)
		require.ElementsMatch(t, failsWithout, a.Calls()[len(a.Calls())-1].Needed, call[0])
	}
}

func TestOnlyHardwareThatCannotBeHotPluggedWaitsForAStart(t *testing.T) {
	a := newAPI(t)
	a.ok(putConfig, "memory=2048", "cores=2", "name=two", "scsi1=local-lvm:5", "delete=serial0,vcpus")
	require.Equal(t, map[string]string{"memory": "2048", "serial0": ""}, a.vm().Pending)
	require.Equal(t, 5, ParseDrive(a.vm().Config["scsi1"]).GiB())
	require.Contains(t, a.call("GET /nodes/a/qemu/100/config"), `"memory":"2048"`)
	require.Regexp(t, `"key":"memory","pending":"2048","value":"1024".*"delete":1,"key":"serial0","value":"socket"`, a.call("GET /nodes/a/qemu/100/pending"))

	a.ok(setPower + "shutdown")
	a.ok(setPower + "start")
	require.Empty(t, a.vm().Pending)
	require.Equal(t, "2048", a.vm().Config["memory"])
}

func TestProtectionKeepsTheVMAndItsDisks(t *testing.T) {
	a := newAPI(t)
	a.ok(putConfig, "protection=1")
	require.Contains(t, a.call(putConfig, "delete=scsi0", "protection=0"), "protection mode enabled")
	require.Contains(t, a.call("DELETE /nodes/a/qemu/100"), "protection mode enabled")
	a.ok("PUT /nodes/a/qemu/100/resize", "disk=scsi0", "size=9G")
}

func TestUnderHAAShutdownOnlyQueues(t *testing.T) {
	a := newAPI(t)
	require.NoError(t, a.ManageWithHA(100, time.Hour))
	a.ok(setPower + "shutdown")
	require.Equal(t, "running", a.vm().Status)
	require.Contains(t, a.call("DELETE /nodes/a/qemu/100"), "purge parameter not set")

	require.NoError(t, a.ManageWithHA(100, 0))
	a.ok(setPower + "shutdown")
	require.Eventually(t, func() bool { return a.vm().Status == "stopped" }, time.Minute, time.Millisecond)
}

func TestAHostThatIsDownKeepsItsIDs(t *testing.T) {
	a := newAPI(t)
	a.ok(putConfig, "onboot=1")
	require.NoError(t, a.HostDown("a"))
	require.Contains(t, a.call("GET /nodes"), `"node":"a","status":"offline"`)
	require.Regexp(t, "^595 ", a.call("GET /nodes/a/qemu"))
	require.Contains(t, a.call("GET /cluster/resources?type=vm"), `"node":"a","status":"unknown","vmid":100}`)
	require.Regexp(t, "^400 .*VM 100 already exists", a.call("GET /cluster/nextid?vmid=100"))
	require.NoError(t, a.HostUp("a"))
	require.Equal(t, 2, a.vm().Boots)

	require.NoError(t, a.LoseHost("a"))
	a.ok("GET /cluster/nextid?vmid=100")
}

func TestTheInstanceIDFollowsTheKeysAndTheSearchDomain(t *testing.T) {
	a := newAPI(t)
	changes := func(edit func()) bool {
		before := a.vm().InstanceID
		edit()
		require.Equal(t, before, a.vm().InstanceID, "the guest sees nothing before its next start")
		a.ok(setPower + "stop")
		a.ok("POST /nodes/" + a.vm().Host + "/qemu/100/status/start")
		return before != a.vm().InstanceID
	}
	require.False(t, changes(func() { a.ok(putConfig, "memory=2048") }))
	require.True(t, changes(func() { a.ok(putConfig, "sshkeys="+encodedKey(t)) }))
	require.True(t, changes(func() { a.ok(putConfig, "searchdomain=own.test") }))
}

func TestDownloads(t *testing.T) {
	images := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("image")) }))
	defer images.Close()
	a := newAPI(t)
	download := func(storage string, more ...string) string {
		return a.call("POST /nodes/b/storage/"+storage+"/download-url", append(more, "content=import", "filename=b.qcow2", "url="+images.URL)...)
	}
	require.Contains(t, download("local", "checksum=00", "checksum-algorithm=sha256"), "checksum mismatch")
	require.Contains(t, download("local-lvm"), "not a file based storage")
	a.SetStorageFull("local", true)
	require.Contains(t, download("local"), "No space left")
	a.SetStorageFull("local", false)
	a.SetVersion("8.3.5")
	require.Contains(t, download("local"), "wrong extension")
	a.SetVersion("8.4.0")
	require.Equal(t, "task OK", download("local"))
	require.Contains(t, download("local"), "refusing to override")
}

func TestTheRoleIsReadFromAPage(t *testing.T) {
	role, err := ParseRole([]byte("x\r\n   pveum role add R --privs \"A.b C.d \\\r\n     E.f,G.h\"\r\n   pveum user add \"u\""))
	require.NoError(t, err)
	require.Equal(t, []string{"A.b", "C.d", "E.f", "G.h"}, role)
	_, err = ParseRole([]byte("# A project"))
	require.ErrorContains(t, err, "pveum role add")
}

func TestSizesAndDrivesSurviveBeingWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		size := (1 + random.Int64N(5000)) << (10 * random.IntN(5))
		require.Equal(t, size, parseSize(formatSize(size)))
		d := Drive{fmt.Sprint("s:vm-100-disk-", random.IntN(9)), Properties{"size": formatSize(size), "serial": fmt.Sprint(random.Int())}}
		require.Equal(t, d, ParseDrive(d.String()))
	}
}

func TestAMappingIsLookedUpOnlyWhenTheVMStarts(t *testing.T) {
	a := newAPI(t)
	a.AddMapping("pci", "igpu", "b")
	require.Regexp(t, `^403 .*\(/mapping/pci/igpu, Mapping.Use\)`, a.call(putConfig, "hostpci0=mapping=igpu"))
	require.NotContains(t, a.call("GET /cluster/mapping/pci"), "igpu")
	a.Grant("Mapping.Use")
	require.Contains(t, a.call("GET /cluster/mapping/pci"), "node=b")
	require.Regexp(t, "^500 .*only root", a.call(putConfig, "hostpci0=0000:00:02.0"))
	a.ok(putConfig, "hostpci0=mapping=igpu")
	a.ok(setPower + "stop")
	require.Equal(t, "task PCI device mapping not found for 'igpu'", a.call(setPower+"start"))
	a.AddMapping("pci", "igpu", "a")
	a.ok(setPower + "start")
}

func TestTheREADMEsTokenChangesNothingOutsideItsPool(t *testing.T) {
	readme, err := os.ReadFile("../../../README.md")
	require.NoError(t, err)
	role, err := ParseRole(readme)
	require.NoError(t, err)
	a := newAPI(t) // VM 100 and the storage local are the owner's.
	a.Grant(role...)
	a.Confine(readme, "coldstart-home", "coldstart-home")
	create := func(more ...string) []string {
		return slices.Concat([]string{"POST /nodes/a/qemu", "vmid=101", "memory=512"}, more)
	}
	for _, call := range [][]string{
		{"DELETE /nodes/a/qemu/100"}, {setPower + "stop"}, {putConfig, "protection=0"}, {putConfig, "delete=scsi0"},
		{"DELETE /nodes/a/storage/local/content/local:import%2Fa.qcow2"},
		create(), create("pool=coldstart-home", "tags=k3s"), create("pool=coldstart-home", "scsi1=local-lvm:vm-100-disk-0"),
	} {
		require.Contains(t, a.call(call[0], call[1:]...), "Permission check failed", call)
	}
	a.ok("POST /nodes/a/qemu", newVM(t, 101, "pool=coldstart-home")...)
	a.ok("DELETE /nodes/a/qemu/101")
}
