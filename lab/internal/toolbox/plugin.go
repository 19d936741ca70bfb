package toolbox

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"
)

const pluginPrefix = "pulumi-resource-"

// PluginPath is where Pulumi keeps a version of a resource plugin's program. It is empty while that is half installed.
func PluginPath(program, version string) string {
	home, _ := os.UserHomeDir()
	folder := filepath.Join(cmp.Or(os.Getenv("PULUMI_HOME"), filepath.Join(home, ".pulumi")), "plugins", "resource-"+strings.TrimPrefix(program, pluginPrefix)+"-v"+version)
	if _, err := os.Stat(folder + ".partial"); err == nil {
		return ""
	}
	return filepath.Join(folder, program)
}

// installPlugin has Pulumi download, check and keep a plugin, which then serves the user's real stacks too.
// Asking for the checksum first shows within seconds whether the server answers, where Pulumi would retry.
func (b *Box) installPlugin(ctx context.Context, pulumi string, t Tool) error {
	sum, err := b.published(ctx, t.Download)
	if err != nil {
		return err
	}
	server, err := url.Parse(t.Download.Address)
	if err != nil {
		return err
	}
	server.Path = path.Dir(server.Path)
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, pulumi, "plugin", "install", "resource", strings.TrimPrefix(t.Name, pluginPrefix), t.Plugin,
		"--exact", "--non-interactive", "--server", b.web.locate(server).String(), "--checksum", sum.Encoded())
	cmd.Dir, cmd.Env = b.Cache, append(os.Environ(), "PULUMI_SKIP_UPDATE_CHECK=true")
	return b.run(cmd)
}
