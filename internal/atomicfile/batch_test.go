package atomicfile

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	before = map[string]string{"a/": "", "a/edited": "old", "a/empty": "", "gone/": "", "gone/file": "old", "same": "same"}
	change = Batch{"a/edited": []byte("new"), "a/empty": []byte("new"), "gone/file": nil, "new/deep/file": {}, "same": []byte("same")}
	after  = map[string]string{"a/": "", "a/edited": "new", "a/empty": "new", "new/": "", "new/deep/": "", "new/deep/file": "", "same": "same"}
)

func project(t *testing.T) string {
	dir := t.TempDir()
	for name, text := range before {
		if name[len(name)-1] != '/' {
			require.NoError(t, Write(filepath.Join(dir, name), []byte(text)))
		}
	}
	return dir
}

func contents(t *testing.T, dir string) map[string]string {
	found, root := map[string]string{}, os.DirFS(dir)
	require.NoError(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			found[name+"/"] = ""
		} else if err == nil {
			var text []byte
			text, err = fs.ReadFile(root, name)
			found[name] = string(text)
		}
		return err
	}))
	delete(found, "./")
	return found
}

// interrupted runs the first n steps of the change, and reports whether any were left.
func interrupted(t *testing.T, dir string, n int) bool {
	steps, err := change.steps(dir)
	require.NoError(t, err)
	for _, step := range steps[:n] {
		require.NoError(t, step())
	}
	return n < len(steps)
}

func lock(t *testing.T, dir string) {
	unlock, err := Lock(t.Context(), dir)
	require.NoError(t, err)
	unlock()
}

func TestABatchKilledAtAnyStepIsUndoneByTheNextCommand(t *testing.T) {
	for n := 1; ; n++ {
		dir := project(t)
		if !interrupted(t, dir, n) {
			lock(t, dir)
			require.Equal(t, after, contents(t, dir))
			return
		}
		require.ErrorIs(t, Unfinished(dir), ErrUnfinished)
		require.ErrorIs(t, Batch{"other": {}}.Commit(dir), ErrUnfinished)
		lock(t, dir)
		require.Equal(t, before, contents(t, dir), "killed after %d steps", n)
	}
}

func TestUndoingKeepsALaterEditAndStaysInTheProject(t *testing.T) {
	dir := project(t)
	interrupted(t, dir, 6)
	require.NoError(t, Write(filepath.Join(dir, "a/edited"), []byte("mine")))
	lock(t, dir)
	assert.Subset(t, contents(t, dir), map[string]string{"a/edited": "mine", "a/empty": ""})

	for _, journal := range []string{`[{"Name": "../outside", "Old": "eA=="}]`, `[{"Name": "sa`} {
		require.NoError(t, Write(filepath.Join(dir, "a", Journal), []byte(journal)))
		lock(t, filepath.Join(dir, "a"))
		assert.NoError(t, Unfinished(filepath.Join(dir, "a")))
		assert.NoFileExists(t, filepath.Join(dir, "outside"))
	}
}

func TestAFileThatCannotBeWrittenChangesNoOther(t *testing.T) {
	dir := project(t)
	require.NoError(t, os.MkdirAll(staged(filepath.Join(dir, "new/deep/file")), 0o755))
	require.ErrorContains(t, change.Commit(dir), "no file was changed")
	assert.Equal(t, before, contents(t, dir))
}

func TestASecondCommandWaitsForTheFirst(t *testing.T) {
	dir := t.TempDir()
	unlock, err := Lock(t.Context(), dir)
	require.NoError(t, err)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = Lock(ended, dir)
	require.ErrorContains(t, err, "another coldstart command")
	go unlock()
	lock(t, dir)
}

func TestALinkStaysALinkAndAPrivateFilePrivate(t *testing.T) {
	dir := project(t)
	link, target := filepath.Join(dir, "link"), filepath.Join(dir, "same")
	require.NoError(t, os.Chmod(target, 0o600))
	require.NoError(t, os.Symlink("same", link))
	require.NoError(t, Write(link, []byte("one")))
	require.NoError(t, Batch{"link": []byte("two")}.Commit(dir))
	assert.Equal(t, "two", contents(t, dir)["same"])
	assert.Equal(t, fs.FileMode(0o600), modeOf(target))
}

func TestCreateLeavesAnExistingFileAlone(t *testing.T) {
	dir := project(t)
	require.ErrorIs(t, Create(filepath.Join(dir, "same"), []byte("other"), 0o600), fs.ErrExist)
	assert.Equal(t, before, contents(t, dir))
	require.NoError(t, Create(filepath.Join(dir, "private"), []byte("text"), 0o600))
	assert.Equal(t, fs.FileMode(0o600), modeOf(filepath.Join(dir, "private")))
}
