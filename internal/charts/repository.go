package charts

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/registry"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
	"sigs.k8s.io/yaml"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
)

// archive returns the packaged chart of a release.
func (r *Reader) archive(ctx context.Context, release *tree.Release) ([]byte, error) {
	address, version := strings.TrimRight(release.URL(), "/"), release.ChartVersion
	switch {
	case release.Repository == nil:
		return nil, fmt.Errorf("its chart %w, because %s is in no manifest", ErrUnsupported, release.Source)
	case release.Repository.Kind != "HelmRepository" && release.Repository.Kind != "OCIRepository":
		return nil, fmt.Errorf("its chart %w, because it is in a %s", ErrUnsupported, release.Repository.Kind)
	case build.Unresolved(address + release.ChartPath + version):
		return nil, fmt.Errorf("its chart %w, because its URL or version holds a variable whose value is not in the repository", ErrUnsupported)
	}
	_, inexact := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	return r.cached(address+" "+release.ChartPath+" "+version, inexact == nil || strings.HasPrefix(version, "sha256:"), func() (data []byte, err error) {
		if strings.HasPrefix(address, "oci://") {
			data, err = r.pull(ctx, release, address)
		} else {
			data, err = r.fromIndex(ctx, address, release.ChartPath, version)
		}
		if err != nil {
			return nil, err
		}
		if _, err := loader.LoadArchive(bytes.NewReader(data)); err != nil {
			return nil, fmt.Errorf("what %s gives for %s is not a chart: %w", build.Redact(address), release.Chart, err)
		}
		return data, nil
	})
}

// index is a Helm repository's index.yaml, or why it cannot be had.
type index struct {
	Entries map[string][]struct {
		Version, Digest string
		URLs            []string
	}
	err error
}

func (r *Reader) index(ctx context.Context, repository string) index {
	if known, asked := r.indexes[repository]; asked {
		return known
	}
	var i index
	address := repository + "/index.yaml"
	data, final, err := r.download(ctx, address)
	if i.err = err; err == nil && (yaml.Unmarshal(data, &i) != nil || i.Entries == nil) {
		i.err = notA("the index of a Helm repository", address, final)
	}
	if r.indexes == nil {
		r.indexes = map[string]index{}
	}
	r.indexes[repository] = i
	return i
}

func (r *Reader) fromIndex(ctx context.Context, repository, name, constraint string) ([]byte, error) {
	i := r.index(ctx, repository)
	if i.err != nil {
		return nil, i.err
	}
	var versions []string
	for _, entry := range i.Entries[name] {
		versions = append(versions, entry.Version)
	}
	version, ok := newest(versions, constraint)
	if !ok || len(i.Entries[name][slices.Index(versions, version)].URLs) == 0 {
		return nil, fmt.Errorf("%s has no version %q of a chart named %s; correct the name or the version", build.Redact(repository), constraint, name)
	}
	entry := i.Entries[name][slices.Index(versions, version)]
	base, err := url.Parse(repository + "/")
	if err != nil {
		return nil, err
	}
	address, err := base.Parse(entry.URLs[0])
	if err != nil {
		return nil, err
	}
	if address.Scheme == "oci" {
		return r.pullReference(ctx, address.String(), false)
	}
	data, _, err := r.download(ctx, address.String())
	if digest := strings.TrimPrefix(entry.Digest, "sha256:"); err == nil && digest != "" && digest != fmt.Sprintf("%x", sha256.Sum256(data)) {
		return nil, fmt.Errorf("%s does not have the digest that the repository's index gives; try again later", address.Redacted())
	}
	return data, err
}

// newest picks the version that Flux would: the very one, or the highest that fits.
func newest(versions []string, constraint string) (version string, ok bool) {
	if slices.Contains(versions, constraint) {
		return constraint, true
	}
	if constraint == "" {
		constraint = "*"
	}
	fits, err := semver.NewConstraint(constraint)
	var best *semver.Version
	for _, text := range versions {
		if v, invalid := semver.NewVersion(text); err == nil && invalid == nil && fits.Check(v) && (best == nil || v.GreaterThan(best)) {
			best, version = v, text
		}
	}
	return version, best != nil
}

func (r *Reader) registry(ctx context.Context, insecure bool) (*registry.Client, error) {
	options := []registry.ClientOption{registry.ClientOptHTTPClient(r.client(ctx)), registry.ClientOptEnableCache(true)}
	if insecure {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	return registry.NewClient(options...)
}

func (r *Reader) pull(ctx context.Context, release *tree.Release, address string) ([]byte, error) {
	spec, version := release.Repository.Body.Map("spec"), release.ChartVersion
	_, inexact := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	isRange := inexact != nil
	if release.Repository.Kind == "HelmRepository" {
		address += "/" + release.ChartPath
	} else if isRange = version != "" && version == spec.Text("ref", "semver"); version == "" {
		version = "latest"
	}
	if isRange {
		client, err := r.registry(ctx, spec.On("insecure"))
		if err != nil {
			return nil, err
		}
		tags, err := client.Tags(strings.TrimPrefix(address, "oci://"))
		if err != nil {
			return nil, explainRegistry(address, err)
		}
		var ok bool
		if version, ok = newest(tags, version); !ok {
			return nil, fmt.Errorf("%s has no version %q; correct it", address, release.ChartVersion)
		}
	}
	if strings.HasPrefix(version, "sha256:") {
		return r.pullReference(ctx, address+"@"+version, spec.On("insecure"))
	}
	return r.pullReference(ctx, address+":"+version, spec.On("insecure"))
}

func (r *Reader) pullReference(ctx context.Context, reference string, insecure bool) ([]byte, error) {
	client, err := r.registry(ctx, insecure)
	if err != nil {
		return nil, err
	}
	result, err := client.Pull(strings.TrimPrefix(reference, "oci://"))
	if err != nil {
		return nil, explainRegistry(reference, err)
	}
	return result.Chart.Data, nil
}

func explainRegistry(reference string, err error) error {
	var response *errcode.ErrorResponse
	var failure *url.Error
	switch {
	case errors.Is(err, auth.ErrBasicCredentialNotFound),
		errors.As(err, &response) && (response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden):
		err = fmt.Errorf("%w; run `helm registry login` or `docker login`, or describe it in .coldstart-check.yaml", errPrivate)
	case errors.As(err, &failure):
		err = failure.Err
	}
	return fmt.Errorf("%s cannot be pulled: %w", build.Redact(reference), err)
}
