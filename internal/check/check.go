// Package check proves offline that a Flux repository converges on an empty
// cluster. It never uses the network, and reads nothing outside the repository.
//
// Package tree builds the tiers, package rules judges them, and this one sets
// both up for one of the project's stacks or for any other repository.
package check

import (
	"errors"
	"io/fs"
	"os"

	"coldstart/internal/check/inventory"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/rules"
	"coldstart/internal/check/source"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

// Findings is the result of a check, worst first. Folded gives one finding for each cause.
type Findings = finding.List

// Flux checks the repository at root, starting from the folder that Flux was bootstrapped with.
// The error is for a check that could not run at all.
func Flux(root, entry string) (Findings, error) {
	t, err := FluxTree(root, entry)
	if err != nil {
		return nil, err
	}
	return locate(t.Repo, rules.Flux(t)).Sorted(), nil
}

// FluxTree builds the tiers that Flux checks.
func FluxTree(root, entry string) (*tree.Tree, error) {
	repo, known, err := open(root)
	if err != nil {
		return nil, err
	}
	return withInventory(repo, known, entry, func() *tree.Tree { return tree.LoadEntry(repo, known, entry) })
}

// withInventory loads a tree with what `coldstart charts` recorded for a stack or an entry folder.
func withInventory(repo *source.Source, known *knowledge.Base, stackOrEntry string, load func() *tree.Tree) (*tree.Tree, error) {
	recorded, err := inventory.Load(repo, stackOrEntry)
	if err != nil {
		return nil, err
	}
	known.ClusterScoped = append(known.ClusterScoped, recorded.ClusterScoped()...)
	t := load()
	t.Inventory = recorded
	for _, tier := range t.Tiers {
		if tier.SourceURL != "" && recorded.Remotes[tier.SourceURL].Revision != t.Revision(tier) {
			delete(recorded.Remotes, tier.SourceURL)
		}
	}
	return t, nil
}

func open(root string) (*source.Source, *knowledge.Base, error) {
	if _, err := os.ReadDir(root); err != nil {
		return nil, nil, err
	}
	repo := source.New(os.DirFS(root))
	// A repository may well hide the file from Flux, which must not hide it from us.
	own, err := repo.Unfiltered().ReadFile(knowledge.FileName)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	known, err := knowledge.Load(own)
	if err != nil {
		return nil, nil, err
	}
	return repo, known, nil
}
