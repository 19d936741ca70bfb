package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"

	"coldstart/internal/atomicfile"
	"coldstart/internal/catalog"
	"coldstart/internal/run"
	"coldstart/internal/secrets"
	"coldstart/internal/secrets/needs"
	"coldstart/internal/settings"
)

// Request is everything that Create needs.
type Request struct {
	Folder  *Folder
	Source  Source
	Draft   *Draft
	Backend *Backend
	// ProxmoxToken may be empty, and is then left for the user to set.
	ProxmoxToken string
	// Values is asked for the secrets that are neither generated nor in the environment.
	Values secrets.Source
	// KeepExamples leaves the example stacks and apps in a project that gets its first stack.
	KeepExamples bool
}

// Result is what Create made, and what it could not.
type Result struct {
	Settings *settings.Settings
	// Remote is the repository's URL as the user wrote it.
	Remote string
	// Removed names the examples that were deleted, and Apps those that the stack will run.
	Removed, Apps []string
	// DeployKey is the public key that the git server must be given, if it is reached over SSH.
	DeployKey string
	// Missing are the ids of the platform's secrets that nobody supplied.
	Missing          []string
	Committed, InGit bool
}

type job struct {
	Request
	Result
	stack string
	undo  []func() error
}

// Create makes the stack, and the project if the folder has none. After a failure, it leaves nothing behind.
func Create(ctx context.Context, r Request) (*Result, error) {
	j := &job{Request: r, stack: r.Draft.Settings.Stack, Result: Result{Remote: r.Draft.Remote, InGit: r.Folder.InGit || !r.Folder.HasProject}}
	steps := []func(context.Context) error{j.writeStackFile, j.createStack, j.storeKeys, j.removeExamples, j.encryptSecrets, j.readBack, j.selectStack}
	if !r.Folder.HasProject {
		steps = slices.Insert(steps, 0, j.layDown)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			for _, undo := range slices.Backward(j.undo) {
				err = errors.Join(err, undo())
			}
			return nil, err
		}
	}
	// A repository that was there before is the user's to commit to.
	if !r.Folder.HasProject {
		j.Committed = j.commit(ctx) == nil // git may not know the user's name yet
	}
	return &j.Result, nil
}

func (j *job) removeOnFailure(path string) {
	j.undo = append(j.undo, func() error { return os.RemoveAll(path) })
}

// change commits a batch, which a later failure of the job undoes.
func (j *job) change(batch atomicfile.Batch) (err error) {
	before := atomicfile.Batch{}
	for name := range batch {
		if before[name], err = atomicfile.Read(j.Folder.Path, name); err != nil {
			return err
		}
	}
	j.undo = append(j.undo, func() error { return before.Commit(j.Folder.Path) })
	return batch.Commit(j.Folder.Path)
}

func (j *job) writeStackFile(context.Context) error {
	path := filepath.Join(j.Folder.Path, settings.FileName(j.stack))
	err := atomicfile.Create(path, j.Draft.File, 0o644)
	if err == nil {
		j.removeOnFailure(path)
	}
	return err
}

func (j *job) encryptSecrets(ctx context.Context) error {
	// A shipped example comes with empty indexes, and no more.
	files, err := filesIn(j.Folder.Path, needs.Folder(j.stack, false))
	if err != nil {
		return err
	}
	if slices.ContainsFunc(files, func(file string) bool { return filepath.Base(file) != "kustomization.yaml" }) {
		return fmt.Errorf("%s holds an earlier stack's secrets, and init never overwrites; choose another name, or delete that folder", needs.Folder(j.stack, false))
	}
	vault, err := secrets.Open(j.Folder.Path, j.Draft.Settings)
	if err != nil {
		return err
	}
	vault.Write = j.change
	if _, err := vault.UnlockOrCreate(ctx, secrets.PulumiConfig{ProjectDir: j.Folder.Path, Settings: j.Draft.Settings, Env: j.pulumi().Env}, ""); err != nil {
		return err
	}
	err = vault.Fill(vault.EnvOr(j.Values))
	j.Missing = vault.Missing()
	return err
}

// readBack notes the settings with their secrets, and what the first up will deploy besides the platform.
func (j *job) readBack(context.Context) error {
	s, problems := settings.LoadFile(j.Folder.Path, j.stack)
	if j.Settings = s; s == nil {
		return problems.Err()
	}
	definitions, err := catalog.Definitions(j.Folder.Path, s)
	for _, d := range definitions {
		j.Apps = append(j.Apps, d.Name)
	}
	return err
}

func (j *job) commit(ctx context.Context) error {
	if _, err := run.Git(ctx, j.Folder.Path, "add", "--all", "--", "Pulumi.*.yaml", "gitops"); err != nil {
		return err
	}
	_, err := run.Git(ctx, j.Folder.Path, "commit", "--quiet", "--message", "Add the "+j.stack+" stack")
	return err
}

// WriteAddresses prints what goes where.
func (d *Draft) WriteAddresses(w io.Writer) error {
	s := d.Settings
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "  Kubernetes API\t%s\n", s.Network.VIP)
	for _, n := range s.Nodes() {
		fmt.Fprintf(table, "  %s\t%s, VM %d on %s\n", n.Name, n.Address, n.VMID, n.Host)
	}
	fmt.Fprintf(table, "  Services\t%s\n", s.Network.LoadBalancerPool)
	return table.Flush()
}

// NextSteps is what is left to do, in order.
func (r *Result) NextSteps() []string {
	s := r.Settings
	var steps []string
	add := func(needed bool, text string, commands ...string) {
		if needed {
			steps = append(steps, strings.Join(append([]string{text}, commands...), "\n       "))
		}
	}
	add(true, fmt.Sprintf("On the router, keep %s-%s out of DHCP, and point *.%s at %s.",
		s.Network.VIP, s.Network.LoadBalancerPool.Last, s.Platform.Domain, s.Network.IngressAddress))
	add(!s.ProxmoxToken.IsSet(), "Make a Proxmox API token, as docs/getting-started.md shows, and store it:", "pulumi config set --secret proxmoxToken")
	add(s.Git.UsesSSH(), "Give the repository this deploy key, with write access:", r.DeployKey)
	add(s.Git.UsesSSH() && s.Git.KnownHosts == "", "Record the git server's host keys:",
		ServerOf(s.Git.URL).scanCommand()+" | pulumi config set --plaintext --path git.knownHosts")
	add(!s.Git.UsesSSH(), "Store an access token that may push to the repository:", "pulumi config set --secret gitPassword")
	add(len(r.Missing) > 0, "Supply "+strings.Join(r.Missing, ", ")+":", "coldstart secrets --stack "+s.Stack)

	edited := !s.ProxmoxToken.IsSet() || s.Git.KnownHosts == "" || len(r.Missing) > 0
	var commands []string
	switch message := " && git commit -m 'Set up the " + s.Stack + " stack'"; {
	case !r.InGit:
		commands = []string{"git init -b " + s.Git.Branch + " && git remote add origin " + r.Remote, "git add ." + message}
	case !r.Committed && len(r.Removed) > 0:
		commands = []string{"git add --all 'Pulumi.*.yaml' gitops" + message}
	case !r.Committed || edited:
		commands = []string{"git add " + settings.FileName(s.Stack) + " " + needs.Folder(s.Stack, false) + message}
	}
	add(true, "Push, and build the cluster:", append(commands, "git push origin HEAD:"+s.Git.Branch, "pulumi up")...)
	return steps
}
