package probe

import (
	"context"
	_ "embed"
	"encoding/json"
	"time"

	"coldstart/components/shell"
	"coldstart/internal/live"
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

// packages has a deadline of its own, so that a slow apt hides nothing else about the node.
func (p prober) packages(ctx context.Context, node *live.Shell) *Packages {
	ctx, cancel := p.within(ctx, 3)
	defer cancel()
	found := &Packages{}
	printed, err := node.Run(ctx, shell.Reboot+packagesScript, map[string]string{"ROOT": ""})
	if found.Err = explain(ctx, err); err == nil {
		found.Err = json.Unmarshal(printed, found)
	}
	return found
}
