package toolbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"coldstart/internal/atomicfile"
	"coldstart/lab/internal/images"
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
	if err := b.download(ctx, d, Tool{Name: "k3s", File: K3sFile()}); err != nil {
		return "", fmt.Errorf("k3s %s cannot be had (%w); put that release on the PATH%s", version, err, strings.Join(others, ""))
	}
	return path, nil
}

// k3sImage returns the image in a repository that a k3s release runs, from the list that comes with it.
func (b *Box) k3sImage(ctx context.Context, version, repository string) (string, error) {
	d := Download{Address: k3sAsset(version, "k3s-images.txt")}
	list, err := os.ReadFile(b.folder(d))
	if err != nil {
		if list, err = b.web.get(ctx, d.Address, maxList); err != nil {
			return "", err
		}
		err = atomicfile.Write(b.folder(d), list)
	}
	for _, image := range strings.Fields(string(list)) {
		if strings.HasPrefix(image, repository+":") {
			return image, err
		}
	}
	return "", cmp.Or(err, fmt.Errorf("%s lists no %s", d.Address, repository))
}

// Wanted are the images that a stack asks for.
type Wanted struct {
	// K3s and KubeVip are releases, and KubeVipProgram is the path of the latter, if this machine has it.
	K3s, KubeVip, KubeVipProgram string
	Apps                         []string
}

// source is the ways to get an image.
type source struct {
	// served is its name in the registry, and published the one to fetch.
	served, published string
	// recipe assembles it otherwise. Without a Program, it takes the tool of its Name. With no Name, pods of the image stand in.
	recipe images.Recipe
}

func (b *Box) sources(ctx context.Context, w Wanted) []source {
	ofK3s := func(repository string, recipe images.Recipe) source {
		published, _ := b.k3sImage(ctx, w.K3s, repository) // Without the list, the image is assembled.
		return source{repository, published, recipe}
	}
	controller := func(name, version string) source {
		recipe := images.Recipe{Name: name, Entrypoint: []string{name}, User: "65534:65534"}
		return source{"ghcr.io/fluxcd/" + name, image("fluxcd/"+name, version).Address, recipe}
	}
	// The lab cannot build helm-controller from its module, so it may stay a stand-in.
	helm := controller("helm-controller", helmControllerVersion)
	if helm.recipe.Program, _ = exec.LookPath("helm-controller"); helm.recipe.Program == "" {
		helm.recipe = images.Recipe{}
	}
	kubeVip := images.KubeVip + ":" + w.KubeVip
	all := []source{
		{images.BusyBox, images.BusyBox + ":" + busyBoxVersion, images.Recipe{Name: "busybox"}},
		ofK3s("docker.io/rancher/mirrored-pause", images.Recipe{Name: "busybox", Entrypoint: []string{"sleep", "2147483647"}, User: "65535:65535"}),
		ofK3s("docker.io/rancher/mirrored-coredns-coredns", images.Recipe{Name: "coredns", Entrypoint: []string{"coredns"}}),
		{kubeVip, kubeVip, images.Recipe{Name: "kube-vip", Program: w.KubeVipProgram, Entrypoint: []string{"kube-vip"}}},
		controller("source-controller", fluxVersion), controller("kustomize-controller", fluxVersion), helm,
	}
	for _, app := range w.Apps {
		all = append(all, source{served: app, published: app})
	}
	return all
}

// Images gathers a lab's registry. Each image is the published one if that can be had, and is otherwise
// assembled from a program, if there is one.
func (b *Box) Images(ctx context.Context, w Wanted) (images.Registry, error) {
	registry := images.Registry{Store: images.Store(filepath.Join(b.Cache, "images")), Images: map[string]images.Image{}}
	sources := b.sources(ctx, w)
	fetched, failures := make([]images.Image, len(sources)), make([]error, len(sources))
	var fetching sync.WaitGroup
	for i, s := range sources {
		fetching.Go(func() { fetched[i], failures[i] = registry.Store.Fetch(ctx, b.web, s.published) })
	}
	fetching.Wait()
	for i, s := range sources {
		image, err := fetched[i], failures[i]
		if err != nil && s.published != "" && b.web != nil {
			b.Progress.Notef("%s cannot be fetched: %v", s.published, err)
		}
		if err != nil && s.recipe.Name != "" {
			if image, err = b.assemble(ctx, registry.Store, s.recipe); err != nil {
				return registry, fmt.Errorf("the image %s can be neither fetched nor assembled: %w", s.served, err)
			}
		}
		if err == nil {
			registry.Images[s.served] = image
		}
	}
	return registry, nil
}

func (b *Box) assemble(ctx context.Context, store images.Store, recipe images.Recipe) (images.Image, error) {
	if recipe.Program == "" {
		if _, unknown := lookUp(recipe.Name); unknown != nil {
			return images.Image{}, fmt.Errorf("put a static %s on the PATH", recipe.Name)
		}
		paths, err := b.Gather(ctx, recipe.Name)
		if err != nil {
			return images.Image{}, err
		}
		recipe.Program = paths[recipe.Name]
	}
	if recipe.Name == "busybox" {
		list, err := proc.Output(exec.CommandContext(ctx, recipe.Program, "--list"))
		if recipe.Links = strings.Fields(list); len(recipe.Links) == 0 {
			return images.Image{}, cmp.Or(err, errors.New("busybox lists no command"))
		}
	}
	return store.Assemble(recipe)
}
