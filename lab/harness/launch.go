// Package harness drives a lab: Launch makes the sandbox, and inside it Start
// returns a Lab on which to run Pulumi and break things.
package harness

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"coldstart/internal/settings"
	"coldstart/lab/cluster"
	"coldstart/lab/internal/cilium"
	"coldstart/lab/internal/images"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/provider"
	"coldstart/lab/internal/sandbox"
	"coldstart/lab/internal/stackfile"
	"coldstart/lab/internal/systemd"
	"coldstart/lab/internal/toolbox"
)

// Options say what to run in a lab. Paths are absolute.
type Options struct {
	// Project is the folder with Pulumi.yaml. The lab works on a copy.
	Project, Stack string
	// Out receives reports and logs, and is the only folder that the lab keeps.
	Out string
	// Set are edits to the copy of the stack file, as for Lab.EditStack.
	Set []string
	// Plugins are real parts to use in place of those that the lab would find, by name.
	Plugins map[string]string
	// StandIns keeps the lab from looking for real parts.
	StandIns bool
	// Real holds the path of each real part in use: proxmoxve, command, kube-vip. Launch fills it in.
	Real map[string]string
	// RealCilium runs Cilium itself, which needs root.
	RealCilium bool
	// RealK3s runs k3s itself, with its kubelet and containerd, which needs root.
	RealK3s bool
	// FromEarlierK3s starts real k3s one patch release behind the stack's, since the next one may not exist.
	FromEarlierK3s bool
	// Registry holds the images that real k3s pulls. Launch fills it in.
	Registry images.Registry
	// S3 starts an S3 server. WithS3 sets it.
	S3 bool
	// Schemaless are sets of CRDs that get no schema, also where the real ones are at hand.
	Schemaless []string
	// Overlay is a folder of HOST/PATH files that the mirror serves before its own.
	Overlay string
	// Tools are optional programs that this lab needs too.
	Tools []string
	// Inputs are the host's files and folders that a drill reads, by names of its own.
	Inputs map[string]string
	// ShowSteps prints each step of an update as it ends.
	ShowSteps bool
	// Console receives what the lab prints, in place of the terminal.
	Console io.Writer `json:"-"`
}

// settings are those of the stack, with the edits.
func (o Options) settings() (*settings.Settings, error) {
	file, err := os.ReadFile(filepath.Join(o.Project, settings.FileName(o.Stack)))
	if err == nil {
		file, err = stackfile.Edit(file, o.Set...)
	}
	s, problems := settings.Parse(o.Stack, file)
	return s, cmp.Or(err, problems.Err())
}

// CheckRoot says why this account cannot run the real parts that need root.
func (o Options) CheckRoot() error {
	if err := sandbox.CheckContainers(); err != nil && o.RealK3s {
		return err
	}
	if o.RealCilium {
		return sandbox.CheckBPF()
	}
	return nil
}

// Host is this machine, ready to launch labs.
type Host struct {
	box      *toolbox.Box
	programs map[string]string
	upstream string
	// goEnv is what Go needs to find its toolchain and caches in the sandbox.
	goEnv map[string]string
}

// Prepare does all that needs the network: it gathers the tools, and downloads
// and compiles what the project imports.
func Prepare(ctx context.Context, box *toolbox.Box, o Options) (*Host, error) {
	if _, problems := settings.LoadFile(o.Project, o.Stack); problems.Err() != nil && len(o.Set) == 0 {
		return nil, problems.Err()
	}
	if _, err := findReal(o); err != nil {
		return nil, err
	}
	if err := o.CheckRoot(); err != nil {
		return nil, err
	}
	if err := sandbox.Check(); err != nil {
		return nil, err
	}
	if err := box.System(ctx); err != nil {
		return nil, err
	}
	programs, err := box.Gather(ctx, toolbox.Required()...)
	if err != nil {
		return nil, err
	}
	h := &Host{box: box, programs: programs}
	if programs["lab"], err = os.Executable(); err != nil {
		return nil, err
	}
	if upstream := os.Getenv(provider.UpstreamVariable); upstream != "" {
		if h.upstream, err = filepath.Abs(upstream); err != nil {
			return nil, err
		}
	}
	goIn := func(args ...string) (string, error) {
		cmd := exec.CommandContext(ctx, "go", args...)
		cmd.Dir, cmd.Env = o.Project, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
		return proc.Output(cmd)
	}
	// One file for each checkout, which go build links again only when it must.
	programs["coldstart"] = filepath.Join(box.Cache, "checkouts", fmt.Sprintf("%.8x", sha256.Sum256([]byte(o.Project))), "coldstart")
	return h, box.Progress.Step("compile the program and the coldstart command", func() error {
		if _, err := goIn("build", "-buildvcs=false", "-ldflags=-s -w", "-o", programs["coldstart"], "./cmd/coldstart"); err != nil {
			return err
		}
		// The language host lists all modules to find the plugins, which needs their go.mod files.
		_, listErr := goIn("list", "-m", "-json", "all")
		_, buildErr := goIn("list", "-export", ".")
		env, envErr := goIn("env", "-json", "GOROOT", "GOCACHE", "GOMODCACHE", "GOFLAGS")
		return cmp.Or(buildErr, listErr, envErr, json.Unmarshal([]byte(env), &h.goEnv))
	})
}

// Box is the cache that this machine's tools are in.
func (h *Host) Box() *toolbox.Box { return h.box }

// CLI is the path of the project's coldstart command.
func (h *Host) CLI() string { return h.programs["coldstart"] }

// ciliumSource names Cilium's module among a lab's inputs.
const ciliumSource = "cilium"

// prepareCilium adds what real Cilium needs to the options.
func (h *Host) prepareCilium(ctx context.Context, o *Options) (err error) {
	o.Tools = append([]string{cilium.Agent, cilium.Operator, cilium.Plugin}, o.Tools...)
	o.Inputs[ciliumSource], err = h.box.Source(ctx, "cilium", "github.com/cilium/cilium")
	return cmp.Or(err, h.box.Require(ctx, cilium.Packages))
}

// Launch runs the lab's binary in a new sandbox, in the given role. Its first
// argument is o as JSON, for ParseOptions.
func (h *Host) Launch(ctx context.Context, o Options, role string, args ...string) error {
	unlock, err := claim(o.Out)
	if err != nil {
		return err
	}
	defer unlock()
	if o.Real, err = findReal(o); err != nil {
		return err
	}
	if o.Inputs = maps.Clone(o.Inputs); o.Inputs == nil {
		o.Inputs = map[string]string{}
	}
	if o.RealCilium {
		if err := h.prepareCilium(ctx, &o); err != nil {
			return err
		}
	}
	if o.RealK3s {
		if err := h.prepareK3s(ctx, &o); err != nil {
			return err
		}
	}
	if s, err := o.settings(); o.S3 || err == nil && s.Platform.Backups.OnShare() {
		o.Tools = append(slices.Clone(o.Tools), cluster.RcloneTool)
	}
	encoded, err := json.Marshal(o)
	if err != nil {
		return err
	}
	programs, err := h.box.Gather(ctx, o.Tools...)
	if err != nil {
		return err
	}
	maps.Copy(programs, h.programs)
	addParts(programs, o.Real)
	// Nothing else of the user's environment gets in: it may name a real backend or cluster.
	env := []string{
		"PATH=" + strings.Join([]string{binDir, filepath.Join(h.goEnv["GOROOT"], "bin"), systemd.Path}, ":"),
		"HOME=" + homeDir, "USER=root", "TERM=" + os.Getenv("TERM"), provider.UpstreamVariable + "=" + h.upstream,
		"CGO_ENABLED=0", "GOPROXY=off", "GOTOOLCHAIN=local", "GOWORK=off", "GOTELEMETRY=off",
	}
	for name, value := range h.goEnv {
		env = append(env, name+"="+value)
	}
	visible := slices.AppendSeq([]string{o.Project, o.Overlay, string(o.Registry.Store), h.upstream, h.goEnv["GOROOT"], h.goEnv["GOMODCACHE"]}, maps.Values(o.Inputs))
	return sandbox.Run(ctx, sandbox.Spec{
		Writable: []string{o.Out, h.goEnv["GOCACHE"]},
		Visible:  slices.DeleteFunc(visible, func(p string) bool { return p == "" }),
		Programs: programs, Args: append([]string{role, string(encoded)}, args...), Env: env,
		BPF: o.RealCilium, Containers: o.RealK3s, Console: o.Console,
	})
}

// ParseOptions reads, in the sandbox, the options that Launch was given.
func ParseOptions(args []string) (o Options, rest []string, err error) {
	if err := sandbox.Inside(); err != nil {
		return o, nil, err
	}
	if len(args) == 0 {
		return o, nil, fmt.Errorf("no options were given")
	}
	err = json.Unmarshal([]byte(args[0]), &o)
	return o, args[1:], err
}
