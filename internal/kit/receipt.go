package kit

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"coldstart/components/record"
	"coldstart/internal/atomicfile"
	"coldstart/internal/live"
	"coldstart/internal/yamltext"
)

// Receipt is the project's note of the last kit. It holds no secret, and lets
// the kit be refreshed, and judged stale, while the kit itself is in a drawer.
type Receipt struct {
	Manifest
	File       string   `json:"file"`
	Recipients []string `json:"recipients"`
}

// ReceiptFile is the receipt's name in the project's folder.
func ReceiptFile(stack string) string { return "kit." + stack + ".json" }

// readReceipt returns the zero Receipt when there is none.
func readReceipt(projectDir, stack string) (r Receipt, err error) {
	text, err := atomicfile.Read(projectDir, ReceiptFile(stack))
	if text != nil && json.Unmarshal(yamltext.Plain(text), &r) != nil {
		err = fmt.Errorf("%s is damaged; delete it, and write the kit again", ReceiptFile(stack))
	}
	return r, err
}

// Check returns nil if a kit has been written since the stack's machines, cluster or keys last changed.
func Check(projectDir string, stack *live.Stack) error {
	name := stack.Settings.Stack
	switch r, err := readReceipt(projectDir, name); {
	case err != nil:
		return err
	case r.Fingerprint == "":
		return fmt.Errorf("no recovery kit has been written; run `coldstart kit write FILE --recipient KEY --stack %s`", name)
	case r.Fingerprint != fingerprint(stack):
		return fmt.Errorf("the recovery kit of %s is stale: machines or keys have changed since; run `coldstart kit write --stack %s`", r.Written.Format(time.DateOnly), name)
	}
	return nil
}

// secrets are the stack's secrets that are set, by name.
func secrets(stack *live.Stack) map[string]string {
	all := stack.Settings.Secrets()
	for _, name := range []string{"server-token", "agent-token"} {
		if token := stack.Token(name); token != "" {
			all[name] = token
		}
	}
	return all
}

// fingerprint covers what an update could not work out again. The steps that wait
// for Flux are left out: they run after every commit, and losing them costs only another wait.
// It is safe in git, because the random tokens are part of it.
func fingerprint(stack *live.Stack) string {
	hash := sha256.New()
	values := secrets(stack)
	for _, name := range slices.Sorted(maps.Keys(values)) {
		_, _ = fmt.Fprintf(hash, "%q %q\n", name, values[name])
	}
	for _, name := range slices.Sorted(maps.Keys(stack.Snapshot)) {
		if r := stack.Snapshot[name]; strings.HasPrefix(name, record.Cluster+"/") && !strings.HasPrefix(name, record.Cluster+"/tiers/") && name != record.Cluster+"/flux-fetch" {
			_, _ = fmt.Fprintf(hash, "%q %q %q %q %t\n", name, r.Input, r.Stdout, r.Triggers, r.Protection)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:12])
}
