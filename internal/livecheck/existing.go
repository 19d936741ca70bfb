package livecheck

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"coldstart/components/shell"
	preflight "coldstart/internal/plan"
	"coldstart/internal/remote"
	"coldstart/internal/settings"
)

// logins stays under the ten in progress that a bastion's sshd allows by default, beside those to the servers.
const logins = 2

// Inspect asks each existing machine whether it can become a node.
func Inspect(ctx context.Context, s *settings.Settings, arrivals []preflight.Node) map[string]preflight.Inspection {
	key, _ := remote.PublicKey(s.SSHPrivateKey.Reveal()) // the settings report a key that cannot be read
	found, slots := map[string]preflight.Inspection{}, make(chan struct{}, logins)
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, n := range arrivals {
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			printed, err := runOn(ctx, s, n.Node, shell.Obstacle+"obstacle")
			mu.Lock()
			defer mu.Unlock()
			found[n.Name] = preflight.Inspection{Err: err, Obstacle: strings.TrimSpace(string(printed)), PublicKey: key}
		})
	}
	wg.Wait()
	return found
}

// askRemoved returns the removed existing machines that cannot be logged in to.
func askRemoved(ctx context.Context, s *settings.Settings, memory preflight.Memory, plan preflight.Plan) (silent []string) {
	for _, d := range plan.Removed {
		past := memory.Machines[d.Name]
		if !past.IsExisting() {
			continue
		}
		if _, err := runOn(ctx, s, preflight.Unlisted(past), "true"); err != nil || past.HostKey == "" {
			silent = append(silent, d.Name)
		}
	}
	return silent
}

func runOn(ctx context.Context, s *settings.Settings, n settings.Node, script string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	login, err := remote.Dial(ctx, s, n, cmp.Or(n.HostKey, remote.FirstContact))
	if err != nil {
		return nil, err
	}
	defer login.Close()
	return login.Run(ctx, script, map[string]string{"ADDRESS": n.Address.String()})
}
