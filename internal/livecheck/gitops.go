package livecheck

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

	"coldstart/internal/remote"
	"coldstart/internal/settings"
)

const gitopsFolder = "gitops"

// Tree is the content of gitops/: a hash for each file's path inside it.
type Tree map[string]string

// add leaves out what editors and file browsers drop, and ignores line endings.
func (t Tree) add(name string, content []byte) {
	if strings.HasPrefix(name, ".") || strings.Contains(name, "/.") || strings.HasSuffix(name, "~") {
		return
	}
	sum := sha256.Sum256(bytes.ReplaceAll(content, []byte("\r\n"), []byte("\n")))
	t[name] = hex.EncodeToString(sum[:])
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
func (t Tree) Differences(other Tree) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(t)), maps.Keys(other))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return t[name] == other[name] })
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

// Branch reads gitops/ from the stack's branch, with the credentials that Flux will use.
func Branch(ctx context.Context, s *settings.Settings) (Tree, error) {
	tree, err := readBranch(ctx, s)
	if err != nil {
		return nil, fmt.Errorf("git: cannot read branch %s of %s: %w. Push the branch, and check git.knownHosts and the deploy key. "+
			"To go ahead without comparing, set git.allowDrift to true", s.Git.Branch, s.Git.URL, err)
	}
	return tree, nil
}

func readBranch(ctx context.Context, s *settings.Settings) (Tree, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	options := &git.CloneOptions{
		URL: s.Git.URL, ReferenceName: plumbing.NewBranchReferenceName(s.Git.Branch),
		SingleBranch: true, Depth: 1, Tags: plumbing.NoTags, Bare: true,
	}
	if s.Git.UsesSSH() {
		auth, err := newDeployKey(s)
		if err != nil {
			return nil, err
		}
		options.ClientOptions = []client.Option{client.WithSSHAuth(auth)}
	} else if s.GitPassword.IsSet() {
		options.ClientOptions = []client.Option{client.WithHTTPAuth(&githttp.BasicAuth{Username: s.Git.Username, Password: s.GitPassword.Reveal()})}
	}
	repo, err := git.CloneContext(ctx, memory.NewStorage(), nil, options)
	if err != nil {
		return nil, err
	}
	head, err := repo.Head()
	if err != nil {
		return nil, err
	}
	commit, err := repo.CommitObject(head.Hash())
	if err != nil {
		return nil, err
	}
	files, err := commit.Files()
	if err != nil {
		return nil, err
	}
	tree, prefix := Tree{}, path.Join(s.Git.Directory, gitopsFolder)+"/"
	return tree, files.ForEach(func(f *object.File) error {
		name, inside := strings.CutPrefix(f.Name, prefix)
		if mode, err := f.Mode.ToOSFileMode(); !inside || err != nil || !mode.IsRegular() {
			return err
		}
		content, err := f.Contents()
		tree.add(name, []byte(content))
		return err
	})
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
