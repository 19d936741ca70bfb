package vendoring

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"time"

	"go.yaml.in/yaml/v3"
)

const (
	maxManifest     = 32 << 20
	downloadTimeout = 5 * time.Minute
)

var (
	manifestName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*\.(yaml|yml|json)$`)
	movingTarget = regexp.MustCompile(`/(latest|main|master|HEAD)/`)
)

// fileName returns the name of a URL's copy, and refuses what cannot be one.
func fileName(address string) (string, error) {
	u, err := url.Parse(address)
	switch {
	case err != nil, u.User != nil, u.RawQuery != "", u.Scheme != "https", !manifestName.MatchString(path.Base(u.Path)):
		return "", errors.New("only a plain https URL of one manifest can be copied; list the base's files, or copy it yourself")
	case movingTarget.MatchString(u.Path):
		return "", fmt.Errorf("%s is not pinned; name a release in the URL", address)
	}
	return path.Base(u.Path), nil
}

func download(ctx context.Context, address string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("%w; check the network, or set mirrors.manifests and pass --stack", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s; check the version in the URL, and mirrors.manifests", address, response.Status)
	}
	content, err := io.ReadAll(io.LimitReader(response.Body, maxManifest+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", address, err)
	case len(content) > maxManifest:
		return nil, fmt.Errorf("%s is over the limit of %d MiB", address, maxManifest>>20)
	case !isManifest(content):
		return nil, fmt.Errorf("%s is not a Kubernetes manifest; a proxy or a login page may have answered instead", address)
	}
	return content, nil
}

func isManifest(content []byte) bool {
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for found := false; ; {
		var object *struct{ Kind string }
		if err := decoder.Decode(&object); err != nil {
			return found && errors.Is(err, io.EOF)
		}
		if object != nil && object.Kind == "" {
			return false
		}
		found = found || object != nil
	}
}
