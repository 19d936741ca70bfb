package kit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"coldstart/internal/atomicfile"
	"coldstart/internal/live"
	"coldstart/internal/secrets/needs"
	"coldstart/internal/settings"
)

// Write writes the stack's kit and its receipt. An empty file, or no recipients, means those of the last kit.
func Write(ctx context.Context, stack *live.Stack, file string, recipients []string) (Receipt, error) {
	dir, name := stack.CLI.Dir, stack.Settings.Stack
	r, err := readReceipt(dir, name)
	if err != nil {
		return r, err
	}
	if file != "" {
		if r.File, err = filepath.Abs(file); err != nil {
			return r, err
		}
	}
	if len(recipients) > 0 {
		r.Recipients = recipients
	}
	if r.File == "" || len(r.Recipients) == 0 {
		return r, errors.New("the first kit needs a FILE and a --recipient; make a key with age-keygen, and keep it away from this machine")
	}
	if stack.Memory.Cluster.Founding == nil {
		return r, fmt.Errorf("the state of stack %s holds no cluster, and must not take the place of a kit that does; run `pulumi up`, or check `pulumi whoami -v`", name)
	}
	parsed, err := parseRecipients(r.Recipients, stack.Settings.AgeKey.Reveal())
	if err := cmp.Or(err, checkTarget(r.File)); err != nil {
		return r, err
	}

	k, err := gather(ctx, stack)
	if err != nil {
		return r, err
	}
	sealed, err := k.seal(parsed)
	if err != nil {
		return r, err
	}
	if err := atomicfile.Write(r.File, sealed); err != nil {
		return r, err
	}
	r.Manifest = k.Manifest
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return r, err
	}
	return r, atomicfile.Write(filepath.Join(dir, ReceiptFile(name)), append(text, '\n'))
}

func parseRecipients(texts []string, stackKey string) ([]age.Recipient, error) {
	inside, _ := needs.Recipients(stackKey) // an unreadable key matches nothing
	var all []age.Recipient
	for i, text := range texts {
		parsed, err := age.ParseRecipients(strings.NewReader(strings.TrimSpace(text)))
		if err != nil || len(parsed) != 1 {
			// Not quoted: it may be the private half.
			return nil, fmt.Errorf("recipient %d is not an age public key, which starts with age1", i+1)
		}
		if texts[i] = strings.TrimSpace(text); slices.Contains(inside, texts[i]) {
			return nil, fmt.Errorf("%s is the stack's own ageKey, which is lost with this machine and is inside the kit; use a key that you keep elsewhere", texts[i])
		}
		all = append(all, parsed...)
	}
	return all, nil
}

// checkTarget refuses a disk that is not mounted, and a file that is not a kit.
func checkTarget(file string) error {
	if _, err := os.Stat(filepath.Dir(file)); err != nil {
		return fmt.Errorf("the kit's folder is not there; is its disk mounted? %w", err)
	}
	existing, err := os.Open(file)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer existing.Close()
	const intro = "age-encryption.org/"
	if start, err := io.ReadAll(io.LimitReader(existing, int64(len(intro)))); err != nil || len(start) > 0 && string(start) != intro {
		return fmt.Errorf("%s exists and is not a kit; name another file", file)
	}
	return nil
}

func gather(ctx context.Context, stack *live.Stack) (*Kit, error) {
	name := stack.Settings.Stack
	state, errState := stack.CLI.Run(ctx, "", "stack", "export")
	config, errConfig := os.ReadFile(filepath.Join(stack.CLI.Dir, settings.FileName(name)))
	k := &Kit{
		Manifest: Manifest{Format: format, Stack: name, Written: time.Now().UTC().Truncate(time.Second), Fingerprint: fingerprint(stack)},
		files:    map[string][]byte{stateFile: state, stackFile: config, kubeconfigFile: []byte(stack.Kubeconfig)},
	}
	for name, value := range secrets(stack) {
		k.files[secretsFolder+name] = []byte(value)
	}
	var errPassphrase error
	if passphrase, set := os.LookupEnv("PULUMI_CONFIG_PASSPHRASE"); set && (passphrase != "" || os.Getenv("PULUMI_CONFIG_PASSPHRASE_FILE") == "") {
		k.files[passphraseFile] = []byte(passphrase)
	} else if file := os.Getenv("PULUMI_CONFIG_PASSPHRASE_FILE"); file != "" {
		var text []byte
		text, errPassphrase = os.ReadFile(file)
		k.files[passphraseFile] = bytes.TrimSpace(text)
	}
	return k, errors.Join(errState, errConfig, errPassphrase)
}
