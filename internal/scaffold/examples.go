package scaffold

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"coldstart/internal/atomicfile"
	"coldstart/internal/catalog"
	"coldstart/internal/secrets/needs"
	"coldstart/internal/settings"
	"coldstart/internal/yamltext"
)

const (
	// checksumsFile lists the files of the example stacks and apps, as sha256sum prints them.
	// It is how an edited file is told from a shipped one, with or without git.
	checksumsFile = "examples/shipped.sha256"
	servicesDir   = catalog.Root + "/services"
)

// untouchedExamples returns the listed files that are as they were shipped.
func untouchedExamples(dir string) (files []string, err error) {
	list, err := os.ReadFile(filepath.Join(dir, checksumsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for line := range strings.Lines(string(list)) {
		if fields := strings.Fields(line); len(fields) == 2 && filepath.IsLocal(fields[1]) {
			content, unreadable := os.ReadFile(filepath.Join(dir, fields[1]))
			sum := sha256.Sum256(yamltext.Plain(content))
			if unreadable == nil && fmt.Sprintf("%x", sum) == fields[0] {
				files = append(files, fields[1])
			}
		}
	}
	return files, err
}

// removableExamples returns the files of each example, by a name for the report. It returns none
// once the project has a stack of the owner's: that stack may be running the example apps.
func (j *job) removableExamples() (map[string][]string, error) {
	dir := j.Folder.Path
	untouched, err := untouchedExamples(dir)
	if err != nil {
		return nil, err
	}
	stacks, err := settings.Stacks(dir)
	if err != nil {
		return nil, err
	}
	examples := map[string][]string{}
	for _, stack := range slices.DeleteFunc(stacks, func(name string) bool { return name == j.stack }) {
		files := []string{settings.FileName(stack)}
		err := fs.WalkDir(os.DirFS(dir), needs.Folder(stack, false), func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				files = append(files, name)
			}
			return err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if slices.ContainsFunc(files, func(name string) bool { return !slices.Contains(untouched, name) }) {
			return nil, nil
		}
		examples["stack "+stack] = files
	}
	for _, name := range untouched {
		if path.Dir(name) == servicesDir {
			examples["app "+strings.TrimSuffix(path.Base(name), ".yaml")] = []string{name}
		}
	}
	return examples, nil
}

// removeExamples deletes each example that nothing else needs, and renders the apps that are left.
func (j *job) removeExamples(context.Context) error {
	if j.KeepExamples {
		return nil
	}
	examples, err := j.removableExamples()
	if err != nil {
		return err
	}
	var plan *catalog.Plan
	// An example that another one needs can go only after that one.
	for left := -1; left != len(examples); {
		left = len(examples)
		for _, name := range slices.Sorted(maps.Keys(examples)) {
			removal := atomicfile.Batch{}
			for _, file := range examples[name] {
				removal[file] = nil
			}
			undo, err := j.change(removal)
			if err != nil {
				return err
			}
			if without, stillNeeded := j.planApps(); stillNeeded == nil {
				plan, j.Removed = without, append(j.Removed, name)
				delete(examples, name)
			} else if err := undo(); err != nil {
				return err
			}
		}
	}
	if plan == nil {
		return nil
	}
	slices.Sort(j.Removed)
	batch := plan.Batch()
	batch[servicesDir+"/.gitkeep"] = []byte{} // git keeps no empty folder
	_, err = j.change(batch)
	return err
}

// planApps renders the catalog in memory, for the stacks that the folder has now.
func (j *job) planApps() (*catalog.Plan, error) {
	names, err := settings.Stacks(j.Folder.Path)
	if err != nil {
		return nil, err
	}
	stacks := make([]*settings.Settings, len(names))
	for i, name := range names {
		var problems settings.Problems
		if stacks[i], problems = settings.LoadFile(j.Folder.Path, name); stacks[i] == nil {
			return nil, problems.Err()
		}
	}
	return catalog.Prepare(j.Folder.Path, settings.WithoutExamples(stacks)...)
}

// change commits a batch, and returns what undoes it. A later failure of the job undoes it too.
func (j *job) change(batch atomicfile.Batch) (undo func() error, err error) {
	before := atomicfile.Batch{}
	for name := range batch {
		if before[name], err = os.ReadFile(filepath.Join(j.Folder.Path, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	undo = func() error { return before.Commit(j.Folder.Path) }
	j.undo = append(j.undo, undo)
	return undo, batch.Commit(j.Folder.Path)
}

// listApps notes what the first up will deploy besides the platform.
func (j *job) listApps(context.Context) error {
	definitions, err := catalog.Definitions(j.Folder.Path, j.Settings)
	for _, d := range definitions {
		j.Apps = append(j.Apps, d.Name)
	}
	return err
}
