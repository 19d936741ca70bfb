package render

import (
	"encoding/json"
	"slices"
	"strings"

	"coldstart/components/fluxspec"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

// Stack builds a stack's tiers, or only some of them, on top of what the program installs before Flux.
func Stack(projectDir string, s *settings.Settings, only ...string) (*Tree, error) {
	set, err := ReadOverrides(projectDir, s)
	if err != nil {
		return nil, err
	}
	return StackWith(projectDir, s, set, only...)
}

// StackWith is Stack with the given overrides in place of the stack's own.
func StackWith(projectDir string, s *settings.Settings, set Overrides, only ...string) (*Tree, error) {
	t, err := open(projectDir, s.Stack)
	if err != nil {
		return nil, err
	}
	before := &t.Known.Before
	before.Complete = true
	before.Kinds = append(before.Kinds, "gateway.networking.k8s.io", "cilium.io", "k3s.cattle.io", "helm.cattle.io")
	before.Objects = append(before.Objects, inFlux("Secret", fluxspec.GitSecretName), inFlux("Secret", fluxspec.AgeSecretName))
	if before.Variables == nil {
		before.Variables = map[Ref]map[string]string{}
	}
	before.Variables[inFlux("ConfigMap", fluxspec.VarsName)] = tiers.Vars(s)

	for _, tier := range tiers.Graph(s) {
		if len(only) > 0 && !slices.Contains(only, tier.Name) {
			continue
		}
		declaredIn := "internal/tiers/graph.go"
		if tier.Own {
			declaredIn = settings.FileName(s.Stack)
		}
		tier.Patches = slices.Concat(tier.Patches, set.Patches[tier.Name])
		// The project is the root here, wherever it sits in its repository.
		data, _ := json.Marshal(tier.Spec("")) // It is plain data.
		spec, err := ParseFields(data)
		if err != nil {
			return nil, err
		}
		t.add(kustomization(tier.Name, declaredIn, spec), nil)
	}
	t.discover()
	for _, tier := range t.Tiers {
		if tier.HoldsSecrets() && !t.Repo.IsDir(tier.Dir()) {
			tier.Failure = nil // `coldstart secrets init` has yet to write its folder.
		}
	}
	return t, nil
}

// HoldsSecrets reports whether the tier applies what `coldstart secrets` writes.
func (t *Tier) HoldsSecrets() bool { return strings.HasPrefix(t.Dir(), "gitops/secrets/") }
