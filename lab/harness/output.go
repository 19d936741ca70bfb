package harness

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// claim takes the output folder for one lab, and clears the last run's files.
func claim(out string) (release func(), err error) {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return nil, err
	}
	lock, err := os.Open(out)
	if err != nil {
		return nil, err
	}
	if syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		return nil, errors.Join(fmt.Errorf("another lab is writing to %s; wait for it, or choose another --out", out), lock.Close())
	}
	for _, name := range []string{"logs", "report.json", "state.json"} {
		err = errors.Join(err, os.RemoveAll(filepath.Join(out, name)))
	}
	return func() { _ = lock.Close() }, errors.Join(err, os.Mkdir(filepath.Join(out, "logs"), 0o755))
}

// WriteJSON writes an indented JSON file.
func WriteJSON(path string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// Mark registers a secret that must appear in no log and no plaintext state.
func (l *Lab) Mark(name, secret string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.markers[secret] = name
}

// FindLeaks searches the logs, the state and the project's copy for every marked
// secret and for the cluster's tokens. It returns how many secrets it looked for.
func (l *Lab) FindLeaks() (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.markers), findLeaks(l.markers, l.Out, stateDir, homeDir+"/.pulumi", l.Dir)
}

func findLeaks(markers map[string]string, dirs ...string) error {
	var leaks []error
	for _, dir := range dirs {
		err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			text, err := os.ReadFile(path)
			for secret, name := range markers {
				for _, needle := range spellings(secret) {
					if bytes.Contains(text, []byte(needle)) {
						leaks = append(leaks, fmt.Errorf("%s appears in %s", name, path))
						break
					}
				}
			}
			return err
		})
		leaks = append(leaks, err)
	}
	return errors.Join(leaks...)
}

// spellings are the forms in which a secret would show: as it is, and in base64
// at each alignment. For a PEM key they are those of one line from its middle,
// which survives any escaping of the line ends.
func spellings(secret string) []string {
	if lines := strings.Split(strings.TrimSpace(secret), "\n"); len(lines) > 2 {
		secret = lines[len(lines)/2]
	}
	forms := []string{secret}
	for skip := 0; skip < 3 && skip+6 <= len(secret); skip++ {
		whole := (len(secret) - skip) / 3 * 3
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(secret[skip:skip+whole])))
	}
	return forms
}
