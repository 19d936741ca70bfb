package observe

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v6"
	"github.com/go-git/go-git/v6/plumbing"
	"github.com/go-git/go-git/v6/plumbing/client"
	"github.com/go-git/go-git/v6/plumbing/object"
	"github.com/go-git/go-git/v6/plumbing/transport"
	githttp "github.com/go-git/go-git/v6/plumbing/transport/http"
	"github.com/go-git/go-git/v6/storage/memory"
	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"coldstart/internal/plan"
	"coldstart/internal/remote"
	"coldstart/internal/run"
	"coldstart/internal/settings"
)

const gitopsFolder = "gitops"

// Tree is the content of gitops/: a hash for each file's path inside it.
type Tree map[string]string

// add leaves out what editors and file browsers drop.
func (t Tree) add(name string, content []byte) {
	if strings.HasPrefix(name, ".") || strings.Contains(name, "/.") || strings.HasSuffix(name, "~") {
		return
	}
	t[name] = digest(content)
}

// digest ignores line endings.
func digest(content []byte) string {
	sum := sha256.Sum256(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")))
	return hex.EncodeToString(sum[:])
}

// Digest fingerprints the whole tree.
func (t Tree) Digest() string {
	var all []byte
	for _, name := range slices.Sorted(maps.Keys(t)) {
		all = fmt.Appendf(all, "%s %q\n", t[name], name)
	}
	sum := sha256.Sum256(all)
	return hex.EncodeToString(sum[:6])
}

// Differences returns the files that are not the same in both, sorted.
func (t Tree) Differences(other Tree) (differing []string) {
	names := slices.AppendSeq(slices.Collect(maps.Keys(t)), maps.Keys(other))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if t[name] != other[name] {
			differing = append(differing, name)
		}
	}
	return differing
}

// Checkout reads gitops/ from the project's folder.
func Checkout(projectDir string) (Tree, error) {
	tree, root := Tree{}, os.DirFS(filepath.Join(projectDir, gitopsFolder))
	err := fs.WalkDir(root, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || !d.Type().IsRegular() {
			return err
		}
		content, err := fs.ReadFile(root, name)
		tree.add(name, content)
		return err
	})
	return tree, err
}

// Branch is the latest commit of the branch that Flux follows.
type Branch struct {
	Commit string
	Gitops Tree
	// StackFile is nil if the branch has none for this stack.
	StackFile []byte
}

// HasStackFile reports whether a file that was read without error is the branch's stack file.
func (b Branch) HasStackFile(text []byte, err error) bool {
	return err == nil && digest(text) == digest(b.StackFile)
}

// Branch reads the stack's branch, with the credentials that Flux will use.
func (r Reader) Branch(ctx context.Context) (b Branch, err error) {
	s := r.Settings
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	options := &git.CloneOptions{
		URL: s.Git.URL, ReferenceName: plumbing.NewBranchReferenceName(s.Git.Branch),
		SingleBranch: true, Depth: 1, Tags: plumbing.NoTags, Bare: true, ClientOptions: []client.Option{client.WithDialer(r.Network.DialContext)},
	}
	if s.Git.UsesSSH() {
		auth, err := newDeployKey(s)
		if err != nil {
			return b, err
		}
		options.ClientOptions = append(options.ClientOptions, client.WithSSHAuth(auth))
	} else if s.GitPassword.IsSet() {
		options.ClientOptions = append(options.ClientOptions, client.WithHTTPAuth(&githttp.BasicAuth{Username: s.Git.Username, Password: s.GitPassword.Reveal()}))
	}
	repo, err := git.CloneContext(ctx, memory.NewStorage(), nil, options)
	if err != nil {
		return b, err
	}
	head, err := repo.Head()
	if err != nil {
		return b, err
	}
	commit, err := repo.CommitObject(head.Hash())
	if err != nil {
		return b, err
	}
	files, err := commit.Files()
	if err != nil {
		return b, err
	}
	b = Branch{Commit: head.Hash().String(), Gitops: Tree{}}
	prefix, stackFile := path.Join(s.Git.Directory, gitopsFolder)+"/", path.Join(s.Git.Directory, settings.FileName(s.Stack))
	err = files.ForEach(func(f *object.File) error {
		name, inside := strings.CutPrefix(f.Name, prefix)
		if mode, err := f.Mode.ToOSFileMode(); !inside && f.Name != stackFile || err != nil || !mode.IsRegular() {
			return err
		}
		content, err := f.Contents()
		if inside {
			b.Gitops.add(name, []byte(content))
		} else {
			b.StackFile = []byte(content)
		}
		return err
	})
	return b, err
}

// Source reads the project's folder and the branch, and compares them.
func (r Reader) Source(ctx context.Context, projectDir string) (source plan.Source) {
	checkout, errCheckout := Checkout(projectDir)
	branch, errBranch := r.Branch(ctx)
	if source.Err = errors.Join(errCheckout, errBranch); source.Err != nil {
		return source
	}
	source.Differing = checkout.Differences(branch.Gitops)

	// The stack file is current if it is the branch's, or an edit of that one, or if the checkout has the branch's latest commit.
	file := settings.FileName(r.Settings.Stack)
	git := run.Command{Program: "git", Dir: projectDir}
	if branch.StackFile != nil && !branch.HasStackFile(os.ReadFile(filepath.Join(projectDir, file))) && !branch.HasStackFile(git.Output(ctx, "show", "HEAD:./"+file)) {
		_, lacking := git.Output(ctx, "merge-base", "--is-ancestor", branch.Commit, "HEAD")
		source.Stale = lacking != nil
	}
	return source
}

// deployKey logs in to the git server, trusting only the stack's known hosts.
type deployKey struct{ config *ssh.ClientConfig }

func (d deployKey) ClientConfig(context.Context, *transport.Request) (*ssh.ClientConfig, error) {
	return d.config, nil
}

func newDeployKey(s *settings.Settings) (deployKey, error) {
	signer, err := ssh.ParsePrivateKey([]byte(s.GitPrivateKey.Reveal()))
	if err != nil {
		return deployKey{}, errors.New("gitPrivateKey cannot be read")
	}
	server, err := url.Parse(s.Git.URL)
	if err != nil {
		return deployKey{}, err
	}
	// The library that matches host names reads only files.
	file, err := os.CreateTemp("", "known_hosts")
	if err != nil {
		return deployKey{}, err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(s.Git.KnownHosts + "\n")
	if err = errors.Join(err, file.Close()); err != nil {
		return deployKey{}, err
	}
	verify, err := knownhosts.New(file.Name())
	if err != nil {
		return deployKey{}, err
	}
	var keys []ssh.PublicKey
	for line := range strings.Lines(s.Git.KnownHosts) {
		if _, _, key, _, _, err := ssh.ParseKnownHosts([]byte(line)); err == nil {
			keys = append(keys, key)
		}
	}
	return deployKey{&ssh.ClientConfig{
		User: server.User.Username(), Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)},
		HostKeyCallback: verify, HostKeyAlgorithms: remote.Algorithms(keys...),
	}}, nil
}
