package toolbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"coldstart/lab/internal/images"
	"coldstart/lab/internal/proc"
)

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
	controller := func(name string) source {
		tool, _ := lookUp(name)
		return source{"ghcr.io/fluxcd/" + name, tool.Download.Address, images.Recipe{Name: name, Entrypoint: []string{name}, User: "65534:65534"}}
	}
	kubeVip := images.KubeVip + ":" + w.KubeVip
	all := []source{
		{images.BusyBox, images.BusyBox + ":" + busyBoxVersion, images.Recipe{Name: "busybox"}},
		ofK3s("docker.io/rancher/mirrored-pause", images.Recipe{Name: "busybox", Entrypoint: []string{"sleep", "2147483647"}, User: "65535:65535"}),
		ofK3s("docker.io/rancher/mirrored-coredns-coredns", images.Recipe{Name: "coredns", Entrypoint: []string{"coredns"}}),
		{kubeVip, kubeVip, images.Recipe{Name: "kube-vip", Program: w.KubeVipProgram, Entrypoint: []string{"kube-vip"}}},
		controller("source-controller"), controller("kustomize-controller"),
	}
	// The lab cannot build helm-controller from its module, so it may stay a stand-in.
	helm := source{served: images.HelmController, published: image("fluxcd/helm-controller", helmControllerVersion).Address}
	if path, err := exec.LookPath("helm-controller"); err == nil {
		helm.recipe = controller("helm-controller").recipe
		helm.recipe.Program = path
	}
	all = append(all, helm)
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
		fetching.Go(func() { fetched[i], failures[i] = registry.Store.Fetch(ctx, b.transport(), s.published) })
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

type offline struct{}

func (offline) RoundTrip(*http.Request) (*http.Response, error) { return nil, errOffline }

func (b *Box) transport() http.RoundTripper {
	if b.web == nil {
		return offline{}
	}
	return b.web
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
