package toolbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"coldstart/internal/atomicfile"
	"coldstart/lab/internal/proc"
)

// k3sAsset follows k3s's .github/workflows/release.yml.
func k3sAsset(version, file string) string {
	return "https://github.com/k3s-io/k3s/releases/download/" + version + "/" + file
}

// K3sFile is the name of this machine's binary in a k3s release.
func K3sFile() string { return strings.TrimSuffix("k3s-"+runtime.GOARCH, "-amd64") }

// K3s returns the path of a k3s release: the first k3s on the PATH that has that version, or else its maker's build.
func (b *Box) K3s(ctx context.Context, version string) (string, error) {
	var others []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path := filepath.Join(dir, "k3s")
		if !filepath.IsAbs(path) {
			continue
		}
		said, _ := proc.Output(exec.CommandContext(ctx, path, "--version"))
		if words := strings.Fields(said); len(words) > 2 && words[2] == version {
			return path, nil
		} else if len(words) > 2 {
			others = append(others, fmt.Sprintf("; %s is %s", path, words[2]))
		}
	}
	d := Download{k3sAsset(version, K3sFile()), k3sAsset(version, "sha256sum-"+runtime.GOARCH+".txt")}
	path := filepath.Join(b.folder(d), "k3s")
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	err := errOffline
	if b.web != nil {
		err = b.Progress.Step("download "+d.Address, func() error { return b.download(ctx, d, Tool{Name: "k3s", File: K3sFile()}) })
	}
	if err != nil {
		return "", fmt.Errorf("k3s %s cannot be had (%w); put that release on the PATH%s", version, err, strings.Join(others, ""))
	}
	return path, nil
}

var errOffline = errors.New(DownloadsVariable + " is off")

// k3sImage returns the image in a repository that a k3s release runs, from the list that comes with it.
func (b *Box) k3sImage(ctx context.Context, version, repository string) (string, error) {
	d := Download{Address: k3sAsset(version, "k3s-images.txt")}
	list, err := os.ReadFile(b.folder(d))
	if err != nil && b.web != nil {
		var body io.ReadCloser
		if body, err = b.web.get(ctx, d.Address); err == nil {
			list, err = io.ReadAll(io.LimitReader(body, 1<<20))
			if err = cmp.Or(err, body.Close()); err == nil {
				err = atomicfile.Write(b.folder(d), list)
			}
		}
	}
	for _, image := range strings.Fields(string(list)) {
		if strings.HasPrefix(image, repository+":") {
			return image, err
		}
	}
	return "", cmp.Or(err, fmt.Errorf("%s lists no %s", d.Address, repository))
}
