package scaffold

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"coldstart/internal/atomicfile"
	"coldstart/internal/remote"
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
	// Values supplies the platform's secrets that cannot be generated.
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
	steps := []func(context.Context) error{j.writeStackFile, j.createStack, j.storeKeys, j.removeExamples, j.encryptSecrets, j.listApps, j.selectStack}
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

func (j *job) writeStackFile(context.Context) error {
	path := filepath.Join(j.Folder.Path, settings.FileName(j.stack))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	j.removeOnFailure(path)
	_, err = file.Write(j.Draft.File)
	return errors.Join(err, file.Close())
}

func (j *job) storeKeys(ctx context.Context) (err error) {
	if j.ProxmoxToken != "" {
		if err := j.pulumi().SetSecret(ctx, "proxmoxToken", j.ProxmoxToken); err != nil {
			return err
		}
	}
	if _, err = j.storeSSHKey(ctx, "sshPrivateKey"); err == nil && j.Draft.Settings.Git.UsesSSH() {
		j.DeployKey, err = j.storeSSHKey(ctx, "gitPrivateKey")
	}
	return err
}

// storeSSHKey makes a key, whose private half never touches the disk unencrypted, and returns its public half.
func (j *job) storeSSHKey(ctx context.Context, name string) (string, error) {
	comment := settings.Project + "-" + j.stack
	private, err := remote.NewKey(comment)
	if err != nil {
		return "", err
	}
	public, err := remote.PublicKey(private)
	// Pulumi drops one final newline, and OpenSSH reads no key without it.
	return public + " " + comment, errors.Join(err, j.pulumi().SetSecret(ctx, name, private+"\n"))
}

func (j *job) encryptSecrets(ctx context.Context) error {
	if err := j.guardSecretsFolder(); err != nil {
		return err
	}
	vault, err := secrets.Open(j.Folder.Path, j.Draft.Settings)
	if err != nil {
		return err
	}
	if _, err := vault.UnlockOrCreate(ctx, newAgeKey{j}, ""); err != nil {
		return err
	}
	if err := vault.Fill(j.Values); err != nil {
		return err
	}
	j.Missing = vault.Missing()
	var problems settings.Problems
	j.Settings, problems = settings.LoadFile(j.Folder.Path, j.stack)
	return problems.Err()
}

// guardSecretsFolder accepts no more than the empty indexes that come with a shipped example.
func (j *job) guardSecretsFolder() error {
	name := needs.Folder(j.stack, false)
	dir := filepath.Join(j.Folder.Path, name)
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return j.makeFolder(dir)
	}
	indexes := map[string][]byte{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		if entry.Name() != "kustomization.yaml" {
			return fmt.Errorf("%s holds an earlier stack's secrets, and init never overwrites; choose another name, or delete that folder", name)
		}
		indexes[path], err = os.ReadFile(path)
		return err
	})
	if err != nil {
		return err
	}
	j.undo = append(j.undo, func() error {
		err := os.RemoveAll(dir)
		for path, content := range indexes {
			err = errors.Join(err, atomicfile.Write(path, content))
		}
		return err
	})
	return nil
}

func (j *job) commit(ctx context.Context) error {
	if _, err := run.Git(ctx, j.Folder.Path, "add", "--all", "--", "Pulumi.*.yaml", "gitops"); err != nil {
		return err
	}
	_, err := run.Git(ctx, j.Folder.Path, "commit", "--quiet", "--message", "Add the "+j.stack+" stack")
	return err
}
