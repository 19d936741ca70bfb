//go:build linux

package proxmox

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/lab/internal/provider"
)

const goodVM = `{"nodeName": "pve", "vmId": 100, "name": "a", "protection": true, "cpu": {"cores": 2},
  "disks": [{"interface": "scsi0", "size": 40, "importFrom": "local:import/a.qcow2"}, {"interface": "scsi1", "size": 9}],
  "networkDevices": [{}], "serialDevices": [{}],
  "initialization": {"ipConfigs": [{"ipv4": {"address": "192.0.2.2/24", "gateway": "192.0.2.1"}}], "userAccount": {"username": "u", "keys": ["k"]}}}`

func vmWith(t *testing.T, edits ...string) (vm VM) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(strings.NewReplacer(edits...).Replace(goodVM)), &vm))
	return vm
}

func TestChangesThatProxmoxRefuses(t *testing.T) {
	require.NoError(t, vmWith(t).validateChange(vmWith(t, "40", "50")))
	for want, edit := range map[string][]string{
		"shrinking":        {"40", "39"},
		"protection mode":  {"scsi1", "scsi2"},
		"valid DNS name":   {`"a"`, `"a_b"`},
		"no serial device": {"serialDevices", "x"},
		"QEMU agent":       {`"vmId"`, `"agent": {"enabled": true}, "vmId"`},
	} {
		require.ErrorContains(t, vmWith(t).validateChange(vmWith(t, edit...)), want)
	}
}

func TestOnlyChangedHardwareIsPending(t *testing.T) {
	require.Equal(t, []Setting{{"name", "b", ""}, {"cores", "2", "8"}, {"cpu", "qemu64", ""}, {"memory", "512", ""}},
		pending(vmWith(t), vmWith(t, `"cores": 2`, `"cores": 8`, `"a"`, `"b"`, "40", "50")))
}

func TestAPI(t *testing.T) {
	const token = "u@pve!t=1"
	cluster := NewCluster(nil, t.TempDir(), token)
	cluster.AddHost("pve")
	api := httptest.NewTLSServer(cluster.Handler())
	defer api.Close()
	images := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("image")) }))
	defer images.Close()
	post := func(token string, insecure bool, path string, body any) error {
		var c client
		config, err := provider.Encode(map[string]any{"endpoint": api.URL, "apiToken": token, "insecure": insecure})
		require.NoError(t, err)
		require.NoError(t, c.configure(config))
		return c.do(t.Context(), http.MethodPost, path, body, nil)
	}
	const path = "/nodes/pve/storage/local/download-url"
	image := Download{DatastoreID: "local", ContentType: "import", URL: images.URL, FileName: "b.qcow2", ChecksumAlgorithm: "sha256", Checksum: "00"}

	require.ErrorContains(t, post(token, false, path, image), "certificate")
	require.ErrorContains(t, post("u@pve!t=2", true, path, image), "401")
	require.ErrorContains(t, post(token, true, "/nodes/other/qemu", vmWith(t)), "hostname lookup")
	require.ErrorContains(t, post(token, true, path, image), "checksum mismatch")
	image.Checksum = fmt.Sprintf("%x", sha256.Sum256([]byte("image")))
	require.NoError(t, post(token, true, path, image))
	require.ErrorContains(t, post(token, true, path, image), "existing file")
	require.ErrorContains(t, post(token, true, "/nodes/pve/qemu", vmWith(t)), "a.qcow2' is not on node")

	guest := &Guest{wanted: vmWith(t)}
	cluster.guests[100] = guest
	require.ErrorContains(t, post(token, true, "/nodes/pve/qemu", vmWith(t)), "VM 100 already exists")
	require.ErrorContains(t, cluster.destroy(guest), "protection mode enabled")
}
