package toolbox

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/progress"
)

// Box is a cache of tools.
type Box struct {
	// Cache holds bin, conda and downloads. Sources is the folder of pinned modules.
	Cache, Sources string
	Progress       *progress.Printer

	// web is nil when downloads are off.
	web *web
}

// Open returns the user's cache, which all checkouts share.
func Open(sources string, out *progress.Printer) (*Box, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	web, err := newWeb(os.Getenv(DownloadsVariable))
	return &Box{Cache: filepath.Join(cache, "coldstart"), Sources: sources, Progress: out, web: web}, err
}

// Required names the tools that a rehearsal runs.
func Required() (names []string) {
	for _, tool := range Catalog {
		if !tool.Optional {
			names = append(names, tool.Name)
		}
	}
	return names
}

func lookUp(name string) (Tool, error) {
	var known []string
	for _, tool := range Catalog {
		if tool.Name == name {
			return tool, nil
		}
		known = append(known, tool.Name)
	}
	return Tool{}, fmt.Errorf("no tool is called %q; choose from %s", name, strings.Join(known, ", "))
}

// Gather returns each named tool's path, after getting those that are missing.
func (b *Box) Gather(ctx context.Context, names ...string) (map[string]string, error) {
	var tools []Tool
	for _, name := range names {
		tool, err := lookUp(name)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(tools, func(t Tool) bool { return t.Name == name }) {
			tools = append(tools, tool)
		}
	}
	if len(b.missing(tools)) > 0 {
		if err := b.get(ctx, tools); err != nil {
			return nil, err
		}
	}
	paths := map[string]string{}
	for _, t := range tools {
		if paths[t.Name] = b.find(t); paths[t.Name] == "" {
			return nil, fmt.Errorf("%s is still missing from %s", t.Name, b.Cache)
		}
	}
	return paths, nil
}

func (b *Box) missing(tools []Tool) []Tool {
	return slices.DeleteFunc(slices.Clone(tools), func(t Tool) bool { return b.find(t) != "" })
}

func (b *Box) find(t Tool) string {
	var places []string
	if !t.Private {
		places = append(places, t.Name)
	}
	if t.Plugin != "" {
		places = append(places, PluginPath(t.Name, t.Plugin))
	}
	if t.Download.Address != "" {
		places = append(places, b.downloaded(t))
	}
	if t.Conda != "" {
		places = append(places, filepath.Join(b.Cache, "conda", "bin", t.Name))
	}
	// A binary with no stamp was put there by hand, and is taken on trust.
	if stamp, unstamped := os.ReadFile(b.built(t) + ".stamp"); unstamped != nil || string(stamp) == b.stamp(t) {
		places = append(places, b.built(t))
	}
	for _, place := range places {
		if path, err := exec.LookPath(place); err == nil {
			return path
		}
	}
	return ""
}

// get tries the quick ways for every tool first, so that it can say how long the rest will take.
func (b *Box) get(ctx context.Context, tools []Tool) error {
	// Labs that start together wait for one build.
	lock := flock.New(filepath.Join(b.Cache, "lock"))
	defer lock.Close()
	if err := cmp.Or(os.MkdirAll(filepath.Join(b.Cache, "bin"), 0o755), lock.Lock()); err != nil {
		return err
	}
	if b.web != nil {
		b.fromMakers(ctx, b.missing(tools))
	}
	for _, t := range tools {
		// One package may hold several tools.
		if b.find(t) == "" {
			if err := b.fromPackages(ctx, t); err != nil && t.Module == "" {
				return err
			}
		}
	}
	return b.fromSource(ctx, b.missing(tools))
}

// run shows a sign of life each minute, since a first build takes several.
func (b *Box) run(cmd *exec.Cmd) error {
	ctx, done := context.WithCancel(context.Background())
	defer done()
	go func() {
		for minutes := 1; proc.Sleep(ctx, time.Minute); minutes++ {
			b.Progress.Notef("still working after %d min", minutes)
		}
	}()
	_, err := proc.Output(cmd)
	return err
}
