package pve

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const token = "me@pve!lab=hunter2"

func serve(t *testing.T, handle http.HandlerFunc) Client {
	server := httptest.NewUnstartedServer(handle)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return Client{Endpoint: server.URL + "/", Token: token, Insecure: true}
}

// answers serves data by path. Any other path gets the status otherwise.
func answers(t *testing.T, otherwise int, data map[string]string) Client {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "PVEAPIToken="+token, r.Header.Get("Authorization"))
		if answer, known := data[strings.TrimPrefix(r.RequestURI, "/api2/json")]; known {
			_, _ = fmt.Fprintf(w, `{"data": %s}`, answer)
			return
		}
		w.WriteHeader(otherwise)
	})
}

func TestAProxmoxThatIsTooOldIsRefusedByName(t *testing.T) {
	check := func(version string) error {
		return answers(t, 501, map[string]string{"/version": `{"version": "` + version + `"}`}).RequireVersion(t.Context())
	}
	for _, version := range []string{"8.4.0", "8.10.1", "9.0.0~11", "10.0.3"} {
		assert.NoError(t, check(version), version)
	}
	for _, version := range []string{"8.3.5", "7.4-19"} {
		err := check(version)
		assert.ErrorAs(t, err, &VersionError{})
		assert.ErrorContains(t, err, "Proxmox VE "+version)
		assert.ErrorContains(t, err, "8.4 or later")
	}
	assert.ErrorContains(t, check("nginx"), "not a version")
}

func TestAnIDIsFreeOnlyIfProxmoxSaysSo(t *testing.T) {
	c := answers(t, http.StatusBadRequest, map[string]string{"/cluster/nextid?vmid=210": `"210"`, "/cluster/nextid?vmid=211": `211`})
	for id, want := range map[int]bool{210: true, 211: true, 212: false} {
		free, err := c.IDFree(t.Context(), id)
		require.NoError(t, err)
		assert.Equal(t, want, free, id)
	}
	free, err := answers(t, http.StatusInternalServerError, nil).IDFree(t.Context(), 210)
	assert.False(t, free)
	assert.True(t, HasStatus(err, http.StatusInternalServerError))
}

func TestGuestsOnAHostThatIsDownAreListed(t *testing.T) {
	guests, err := answers(t, 595, map[string]string{
		"/cluster/resources?type=vm": `[{"vmid": 100, "node": "off", "type": "qemu", "status": "unknown"}]`,
	}).Guests(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []Guest{{ID: 100, Host: "off", Type: "qemu", Status: "unknown"}}, guests)
}

func TestFailuresSayWhatHappenedAndKeepTheToken(t *testing.T) {
	c := answers(t, 501, nil)
	c.Insecure = false
	var untrusted *tls.CertificateVerificationError
	assert.ErrorAs(t, c.RequireVersion(t.Context()), &untrusted)

	c = serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	c.Timeout = 20 * time.Millisecond
	assert.EqualError(t, c.RequireVersion(t.Context()), "GET /version: no answer within 20ms")

	c = serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") })
	assert.ErrorContains(t, c.RequireVersion(t.Context()), "not that of a Proxmox API")

	elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the token followed a redirect") })
	c = serve(t, http.RedirectHandler(elsewhere.Endpoint, http.StatusFound).ServeHTTP)
	assert.True(t, HasStatus(c.RequireVersion(t.Context()), http.StatusFound))

	c.Token += "\n"
	err := c.RequireVersion(t.Context())
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestAConfigIsRead(t *testing.T) {
	config, err := answers(t, 595, map[string]string{"/nodes/pve/qemu/210/config": `{
		"cores": 2, "description": "ip=192.0.2.66/24", "scsihw": "virtio-scsi-single", "unused0": "tank:vm-210-disk-9",
		"ipconfig0": "gw=192.0.2.1,ip=192.0.2.10/24", "ipconfig1": "ip=dhcp", "net0": "virtio=BC:24:11:00:00:01,bridge=vmbr0",
		"ide0": "none,media=cdrom", "ide2": "tank:vm-210-cloudinit,media=cdrom", "ide3": "cdrom,media=cdrom",
		"scsi0": "tank:vm-210-disk-0,size=40G", "scsi1": "tank:vm-210-disk-1,serial=fast,size=8G",
		"scsi2": "tank:vm-210-disk-2,size=8G", "virtio0": "/dev/disk/by-id/ata-1,size=1T"}`,
	}).Config(t.Context(), Guest{ID: 210, Host: "pve"})
	require.NoError(t, err)
	assert.Equal(t, "2", config["cores"])
	assert.Equal(t, []netip.Addr{netip.MustParseAddr("192.0.2.10")}, config.Addresses())
	assert.Equal(t, []string{"ide3"}, config.PhysicalDrives())
	assert.Equal(t, []string{"scsi2", "virtio0"}, config.ForeignDisks([]string{"fast"}))
	assert.Equal(t, []string{"scsi2", "virtio0"}, config.ForeignDisks([]string{"fast", "bulk"}), "a new data disk must not take over a stranger in its slot")
}

func TestSSHKeysSurviveProxmoxsEncoding(t *testing.T) {
	keys := []string{"ssh-ed25519 AAAA+b/c= me@home", "ssh-rsa BBBB 100%"}
	var stored string
	c := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "PUT /api2/json/nodes/pve/qemu/210/config", r.Method+" "+r.URL.Path)
		stored = r.PostFormValue("sshkeys")
	})
	require.NoError(t, c.Configure(t.Context(), Guest{ID: 210, Host: "pve"}, Config{"sshkeys": EncodeSSHKeys(keys)}))
	assert.Regexp(t, `^[-%a-zA-Z0-9_.!~*'()]+$`, stored, "Proxmox's format urlencoded")
	assert.Equal(t, keys, Config{"sshkeys": stored + "%0A"}.SSHKeys())
}
