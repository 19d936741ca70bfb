package vm

import (
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/shell"
	"coldstart/components/step"
)

// guest is VM 210 behind the few calls that restart.sh makes.
type guest struct {
	// withoutTLS spares curl most of its work.
	withoutTLS   bool
	host, status string
	// memory is in effect, and pending takes its place at a start.
	memory, pending string
	// device is the row of hostpci0 until a start, and wanted the script's DEVICES.
	device, wanted string
	// haDelay is how many times the status is read before a power task takes effect.
	haDelay int
	// haHost is where HA starts the VM.
	haHost   string
	exit     string
	stuck    bool
	actions  []string
	awaited  string
	readings int
	// cards holds the options of the network cards and the agent, and vars overrides the script's variables.
	cards, vars map[string]string
	// forbidden refuses every change of them.
	forbidden bool
}

func (g *guest) answer(method, path string, form url.Values) (data string) {
	vm := "/nodes/" + g.host + "/qemu/210/"
	switch action, isPower := strings.CutPrefix(path, vm+"status/"); {
	case path == "/cluster/resources":
		return fmt.Sprintf(`[{"node":"wrong","vmid":2100,"id":"qemu/2100"},{"vmid":21,"node":"wrong"},{"node":%q,"vmid":210}]`, g.host)
	case path == vm+"pending":
		memory := fmt.Sprintf(`{"key":"memory","value":%q}`, g.memory)
		if g.pending != "" {
			memory = fmt.Sprintf(`{"pending":%q,"value":%q,"key":"memory"}`, g.pending, g.memory)
		}
		for key, value := range g.cards {
			memory += fmt.Sprintf(`,{"key":%q,"value":%q}`, key, value)
		}
		return `[{"key":"description","value":"{\"key\":\"cores\",\"pending\":1}"},{"key":"cores","value":4},` + memory + g.device +
			`,{"key":"cpu","value":"cputype=host,flags=+aes"},{"key":"cpuunits","value":50},{"key":"tablet","pending":0}]`
	case path == vm+"status/current":
		if g.readings++; g.awaited != "" && g.readings > g.haDelay {
			g.become(g.awaited)
		}
		return fmt.Sprintf(`{"qmpstatus":"prelaunch","ha":{"managed":1},"status":%q}`, g.status)
	case path == vm+"config" && !g.forbidden:
		g.actions = append(g.actions, "configure while "+g.status)
		for key := range form {
			g.cards[key] = form.Get(key)
		}
		for key := range strings.SplitSeq(g.cards["delete"]+",delete", ",") {
			delete(g.cards, key)
		}
		return "null"
	case isPower && method == http.MethodPost:
		if len(g.cards) > 0 {
			g.exit = "OK"
		}
		if action == "start" && strings.Contains(g.cards["net0"], "mtu=9000") {
			g.exit = "MTU '9000' is bigger than the bridge MTU '1500'"
		}
		if g.actions = append(g.actions, action); g.exit == "OK" {
			g.awaited, g.readings = map[string]string{"shutdown": "stopped", "start": "running"}[action], 0
		}
		return `"UPID:` + g.host + `:1:qm` + action + `:210:me@pve!lab:"`
	case strings.Contains(path, "/tasks/"):
		return fmt.Sprintf(`{"status":"stopped","exitstatus":%q}`, g.exit)
	}
	return ""
}

func (g *guest) become(status string) {
	g.status, g.awaited = status, ""
	if status != "running" {
		return
	}
	if g.device = strings.Replace(g.device, "pending", "value", 1); strings.Contains(g.device, "delete") {
		g.device = ""
	}
	if g.haHost != "" {
		g.host = g.haHost
	}
	if g.pending != "" && !g.stuck {
		g.memory, g.pending = g.pending, ""
	}
}

// restart runs the script for 4 cores and 8192 MiB, on a clock that each pause moves on by 5 seconds.
func (g *guest) restart(t *testing.T) (string, error) {
	var mu sync.Mutex
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		assert.Equal(t, "PVEAPIToken=me@pve!lab=hunter2", r.Header.Get("Authorization"))
		assert.NoError(t, r.ParseForm())
		if data := g.answer(r.Method, strings.TrimPrefix(r.URL.Path, "/api2/json"), r.PostForm); data != "" {
			_, _ = fmt.Fprintf(w, `{"data":%s}`, data)
			return
		}
		w.WriteHeader(http.StatusInternalServerError)
	}))
	defer server.Close()
	var ca []byte
	if g.withoutTLS {
		server.Start()
	} else {
		server.StartTLS()
		ca = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	}
	vars := map[string]string{
		"ENDPOINT": server.URL, "TOKEN": "me@pve!lab=hunter2", "INSECURE": "false", "VM_ID": "210", "CA": string(ca),
		"CORES": "4", "MEMORY": "8192", "CPU_TYPE": "host", "TIMEOUT": "30", "DEVICES": g.wanted,
		"AGENT": "false", "MAC": "", "MTU": "0", "CARDS": string(step.Lines(addressed().cardSlots())),
	}
	maps.Copy(vars, g.vars)
	program, err := shell.Program("sleep() { SECONDS=$((SECONDS + 5)); }\n"+cardFunctions+restartScript, vars)
	require.NoError(t, err)
	bash := exec.CommandContext(t.Context(), "bash", "-s")
	bash.Stdin = strings.NewReader(program)
	output, err := bash.CombinedOutput()
	assert.NotContains(t, string(output), "hunter2")
	return string(output), err
}

func withDevice(wanted, fields string) func(*guest) {
	return func(g *guest) {
		g.memory, g.pending, g.wanted, g.device = "8192", "", wanted, `,{"key":"hostpci0",`+fields+"}"
	}
}

func TestRestart(t *testing.T) {
	both := []string{"shutdown", "start"}
	for i, c := range []struct {
		claim   string
		change  func(*guest)
		actions []string
		fails   string
	}{
		{"a pending size restarts the VM, on whichever host it is", func(*guest) {}, both, ""},
		{"a VM that has its size is left alone, whatever else is pending", func(g *guest) { g.memory, g.pending = "current=8192", "" }, nil, ""},
		{"a VM that an earlier attempt left off is started", func(g *guest) { g.status = "stopped" }, []string{"start"}, ""},
		{"HA is waited for, and followed to another host", func(g *guest) { g.haDelay, g.haHost = 5, "pve3" }, both, ""},
		{"HA is not waited for without end", func(g *guest) { g.haDelay = 1000 }, both[:1], "ha-manager status"},
		{"a size that Proxmox never got fails before the VM is stopped", func(g *guest) { g.pending = "" }, nil, "has memory 4096 in Proxmox, not 8192; run `pulumi refresh`"},
		{"a longer number is another size", func(g *guest) { g.pending = "81920" }, nil, "not 8192"},
		{"a failed task is quoted", func(g *guest) { g.exit = "VM is locked (backup)" }, both[:1], "Proxmox says: VM is locked (backup)"},
		{"a size that stays pending fails", func(g *guest) { g.stuck = true }, both, "still holds its new size or devices as pending"},
		{"a pending device restarts the VM", withDevice("hostpci0 igpu", `"pending":"mapping=igpu,pcie=0"`), both, ""},
		{"so does a pending removal", withDevice("", `"value":"mapping=igpu","delete":1`), both, ""},
		{"a device that is in place does not", withDevice("hostpci0 igpu", `"value":"mapping=igpu,pcie=0"`), nil, ""},
		{"a device that Proxmox never got fails", withDevice("hostpci0 igpu", `"value":"mapping=igpu2"`), nil, "not igpu"},
		{"a VM that is gone is named", func(g *guest) { g.host = "" }, nil, "Proxmox has no VM 210"},
	} {
		t.Run(c.claim, func(t *testing.T) {
			g := &guest{host: "pve2", status: "running", memory: "4096", pending: "8192", exit: "OK", withoutTLS: i > 0}
			c.change(g)
			output, err := g.restart(t)
			assert.Equal(t, c.actions, g.actions)
			if c.fails != "" {
				require.Error(t, err)
				assert.Contains(t, output, c.fails)
				return
			}
			require.NoError(t, err, output)
			assert.Equal(t, "running", g.status)
			assert.Empty(t, g.pending)
		})
	}
}
