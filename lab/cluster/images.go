package cluster

import (
	"cmp"
	"fmt"

	"coldstart/lab/cluster/internal/kube"
)

type imageObject = kube.Object[struct {
	SecretRef     *named `json:"secretRef"`
	RepositoryRef named  `json:"imageRepositoryRef"`
	SourceRef     named  `json:"sourceRef"`
}, fluxStatus]

const imageAPI = "image.toolkit.fluxcd.io/v1"

var (
	imageRepositories = kube.Custom[imageObject](imageAPI, "ImageRepository", "imagerepositories")
	imagePolicies     = kube.Custom[imageObject](imageAPI, "ImagePolicy", "imagepolicies")
	imageAutomations  = kube.Custom[imageObject](imageAPI, "ImageUpdateAutomation", "imageupdateautomations")
	gitRepositories   = kube.Custom[kube.Object[unread, unread]]("source.toolkit.fluxcd.io/v1", "GitRepository", "gitrepositories")
)

// reconcileImages checks what Flux's image objects refer to. It scans no registry and commits nothing.
func reconcileImages(p *kube.Pass) {
	report := func(kind kube.Kind[imageObject], o *imageObject, problem error) {
		kind.SetStatus(p, o, fluxStatus{o.Generation, verdict(o, "Ready", problem)})
	}
	if running(p, "image-reflector-controller") != nil {
		for _, repository := range imageRepositories.All(p) {
			var problem error
			if ref := repository.Spec.SecretRef; ref != nil {
				problem = needSecret(p, repository.Namespace, ref.Name)
			}
			report(imageRepositories, repository, problem)
		}
		for _, policy := range imagePolicies.All(p) {
			var problem error
			ref := policy.Spec.RepositoryRef
			if repository := imageRepositories.Find(p, cmp.Or(ref.Namespace, policy.Namespace), ref.Name); repository == nil || !repository.Status.current(repository) {
				problem = fmt.Errorf("ImageRepository %s is not ready", ref.Name)
			}
			report(imagePolicies, policy, problem)
		}
	}
	if running(p, "image-automation-controller") != nil {
		for _, automation := range imageAutomations.All(p) {
			var problem error
			if ref := automation.Spec.SourceRef; gitRepositories.Find(p, cmp.Or(ref.Namespace, automation.Namespace), ref.Name) == nil {
				problem = fmt.Errorf("GitRepository %s not found", ref.Name)
			}
			report(imageAutomations, automation, problem)
		}
	}
}
