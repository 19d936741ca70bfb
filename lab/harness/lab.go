package harness

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"coldstart/internal/bucket"
	"coldstart/internal/settings"
	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/network"
	"coldstart/lab/internal/progress"
	"coldstart/lab/internal/proxmox"
	"coldstart/lab/internal/sandbox"
	"coldstart/lab/internal/stackfile"
	"coldstart/lab/mirror"
)

const (
	binDir   = sandbox.Root + "/bin"
	homeDir  = sandbox.Root + "/home"
	stateDir = sandbox.Root + "/state"
	repoDir  = sandbox.Root + "/repo"
)

// Lab is a running lab. It ends with the process that started it.
type Lab struct {
	Options
	// Dir is the owner's checkout: the copy of the project that Pulumi runs.
	Dir string
	// Settings are the copy's, as of the last edit.
	Settings *settings.Settings
	Progress *progress.Printer
	// Proxmox holds the VMs, and Git serves the repository that Flux follows.
	Proxmox *proxmox.Cluster
	Git     *mirror.Git
	LAN     *network.Network
	// Bucket is nil in a lab without an S3 server.
	Bucket *bucket.Bucket
	// ChartsOffline takes every chart repository away.
	ChartsOffline atomic.Bool

	bastion        *machine.Machine
	existing       sync.Map // *machine.Machine by name
	sshKey, sshPub string
	runs           atomic.Int32
	// followed is the stack file as Follow last saw it.
	followed []byte

	mu sync.Mutex
	// markers maps each secret to its name.
	markers map[string]string
	// releases are k3s binaries by version.
	releases map[string][]byte
}

// Start builds the network and the services, and readies a copy of the project
// for its first pulumi up. It must run in the sandbox.
func Start(ctx context.Context, o Options, out *progress.Printer) (*Lab, error) {
	l := &Lab{Options: o, Progress: out, markers: map[string]string{}, releases: map[string][]byte{}}
	out.Notef("%s", o.PartsInUse())
	var err error
	if l.LAN, err = network.New(); err != nil {
		return nil, err
	}
	if l.sshKey, l.sshPub, err = machine.NewKey(); err != nil {
		return nil, err
	}
	if l.Git, err = mirror.NewGit(sandbox.Root + "/git"); err != nil {
		return nil, err
	}
	tokenSecret := "marker-" + rand.Text()
	token := "coldstart@pve!lab=" + tokenSecret
	l.Proxmox = proxmox.NewCluster(l.LAN, l.Logs(), token)
	if err := l.adopt(); err != nil {
		return nil, err
	}
	if pinned, built := l.Settings.Versions.Cilium, settings.DefaultVersions().Cilium; l.RealCilium && pinned != built {
		return nil, fmt.Errorf("versions.cilium is %s, and the lab's real Cilium is %s; add --set versions.cilium=%[2]s", pinned, built)
	}
	l.GrantRole()
	if err := errors.Join(os.MkdirAll(l.Share(), 0o755), l.serve(ctx), l.startCluster(ctx), l.initStack(ctx), l.furnishLaptop(ctx)); err != nil {
		return nil, err
	}
	l.Mark("the Proxmox token's secret", tokenSecret)
	if err := l.makeSecrets(ctx, token); err != nil {
		return nil, fmt.Errorf("vendoring and making the stack's secrets: %w", err)
	}
	return l, l.Push(ctx, "Rehearse "+l.Stack)
}

// Logs is the folder with every log.
func (l *Lab) Logs() string { return filepath.Join(l.Out, "logs") }

// adopt copies the project, and points the copy's stack at the lab's services.
func (l *Lab) adopt() error {
	name := "Pulumi." + l.Stack + ".yaml"
	file, err := os.ReadFile(filepath.Join(l.Project, name))
	if err == nil {
		file, err = stackfile.Disown(file)
	}
	if err == nil && l.RealK3s {
		file, err = stackfile.Edit(file, `mirrors.registries={"*": [`+mirrorURL+`]}`)
	}
	if err == nil {
		file, err = stackfile.Edit(file, append([]string{
			"proxmox.endpoint=https://" + proxmoxAddress,
			"git.url=" + l.Git.URL(gitAddress), "git.knownHosts=" + strconv.Quote(l.Git.KnownHosts(gitAddress)),
			"mirrors.image=" + mirrorURL, "mirrors.k3s=" + mirrorURL, "mirrors.manifests=" + mirrorURL, "mirrors.charts=" + mirrorURL,
			// Checksums of the real downloads cannot match the stand-ins.
			"checksums=", "image.checksum=", "image.checksumUrl=",
		}, l.Set...)...)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	s, problems := settings.Parse(l.Stack, file)
	if err := problems.Err(); err != nil {
		return err
	}
	l.Dir = filepath.Join(repoDir, s.Git.Directory)
	// The user's secrets are encrypted to a key that the lab does not have.
	skip := []string{".git", ".lab", "lab", "bin", "dist", "coldstart", name, filepath.Join("gitops", "secrets", l.Stack)}
	if err := cmp.Or(copyTree(l.Project, l.Dir, skip), os.WriteFile(l.StackFile(), file, 0o644)); err != nil {
		return err
	}
	return l.Follow()
}

func copyTree(from, to string, skip []string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		source, target := filepath.Join(from, path), filepath.Join(to, path)
		switch skipped := slices.Contains(skip, path); {
		case skipped && entry.IsDir():
			return fs.SkipDir
		case skipped, err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(target, 0o755)
		case entry.Type() == fs.ModeSymlink:
			link, err := os.Readlink(source)
			return cmp.Or(err, os.Symlink(link, target))
		case !entry.Type().IsRegular():
			return nil
		}
		data, err := os.ReadFile(source)
		return cmp.Or(err, os.WriteFile(target, data, 0o644))
	})
}

// StackFile is the path of the copy's stack file.
func (l *Lab) StackFile() string { return filepath.Join(l.Dir, settings.FileName(l.Stack)) }

// EditStack changes the copy's stack file, as in servers[0].memory=16GB. A value
// is YAML, an empty one removes the key, and an index one past the end adds an
// item.
func (l *Lab) EditStack(assignments ...string) error {
	file, err := os.ReadFile(l.StackFile())
	if err == nil {
		file, err = stackfile.Edit(file, assignments...)
	}
	if err != nil {
		return err
	}
	return cmp.Or(os.WriteFile(l.StackFile(), file, 0o644), l.Follow())
}

// Follow makes the network, Proxmox and the existing machines fit the stack file, whoever has edited it.
func (l *Lab) Follow() error {
	file, _ := os.ReadFile(l.StackFile()) // One that is missing changes nothing.
	if bytes.Equal(file, l.followed) {
		return nil
	}
	l.followed = file
	s, problems := settings.Parse(l.Stack, file)
	if len(file) == 0 || problems.Err() != nil {
		return nil //nolint:nilerr // it is for Pulumi to refuse
	}
	l.mu.Lock()
	l.furnish(s, l.Settings == nil)
	l.Settings = s
	l.mu.Unlock()

	plan := network.NewPlan(s)
	if err := cmp.Or(l.LAN.Apply(plan), l.installExisting(s)); err != nil || !plan.Bastion.IsValid() || l.bastion != nil {
		return err
	}
	return l.startBastion(plan)
}
