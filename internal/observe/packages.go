package observe

import (
	"context"
	_ "embed"
	"encoding/json"
	"time"

	"coldstart/components/shell"
	"coldstart/internal/settings"
)

//go:embed packages.sh
var packagesScript string

// Packages is what a node's operating system is waiting for.
type Packages struct {
	// Err is set when apt could not be asked.
	Err error `json:"-"`
	// Security names the packages that have an update in a security archive.
	Security []string
	// Reboot is why the node needs one, if it does.
	Reboot string
	// Listed is when apt's lists last changed.
	Listed time.Time
}

// Packages asks apt on a node. It is no part of Facts, since only the doctor needs it and apt can be slow.
func (r Reader) Packages(ctx context.Context, n settings.Node) (found Packages) {
	n.HostKey = r.State.Machines[n.Name].HostKey
	_, printed, err := r.ask(ctx, n, shell.Reboot+packagesScript, map[string]string{"ROOT": ""})
	if found.Err = err; err == nil {
		found.Err = json.Unmarshal(printed, &found)
	}
	return found
}
