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
	list, err := atomicfile.Read(dir, checksumsFile)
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
	untouched, errExamples := untouchedExamples(dir)
	stacks, errStacks := settings.Stacks(dir)
	if err := errors.Join(errExamples, errStacks); err != nil {
		return nil, err
	}
	examples := map[string][]string{}
	for _, stack := range slices.DeleteFunc(stacks, func(name string) bool { return name == j.stack }) {
		files, err := filesIn(dir, needs.Folder(stack, false))
		files = append(files, settings.FileName(stack))
		if err != nil || slices.ContainsFunc(files, func(name string) bool { return !slices.Contains(untouched, name) }) {
			return nil, err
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
			if err := j.change(removal); err != nil {
				return err
			}
			if without, stillNeeded := j.planApps(); stillNeeded == nil {
				plan, j.Removed = without, append(j.Removed, name)
				delete(examples, name)
			} else if err := j.undo[len(j.undo)-1](); err != nil {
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
	return j.change(batch)
}

// planApps renders the catalog in memory, for the stacks that the folder has now.
func (j *job) planApps() (*catalog.Plan, error) {
	stacks, err := settings.LoadAll(j.Folder.Path)
	if err != nil {
		return nil, err
	}
	return catalog.Prepare(j.Folder.Path, settings.WithoutExamples(stacks)...)
}

// filesIn lists the files at any depth of a folder, which may be missing.
func filesIn(dir, folder string) (files []string, err error) {
	err = fs.WalkDir(os.DirFS(dir), folder, func(name string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err == nil && !entry.IsDir() {
			files = append(files, name)
		}
		return err
	})
	return files, err
}
