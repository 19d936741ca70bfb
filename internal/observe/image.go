package observe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"strings"
	"time"
)

const maxChecksumList = 1 << 20

var checksumLine = regexp.MustCompile(`^([0-9a-fA-F]{64}|[0-9a-fA-F]{128})\s+\*?(?:\./)?(\S+)\s*$`)

// ImageChecksum reads the cloud image's checksum from its publisher's list.
func (r Reader) ImageChecksum(ctx context.Context) (string, error) {
	s := r.Settings
	folder, file := path.Split(s.Image.URL)
	lists := []string{folder + "SHA512SUMS", folder + "SHA256SUMS"}
	if s.Image.ChecksumURL != "" {
		lists = []string{s.Image.ChecksumURL}
	}
	var errs []error
	for _, list := range lists {
		list = s.Mirrors.Image.URL(list)
		sum, err := r.findChecksum(ctx, list, file)
		if err == nil {
			return sum, nil
		}
		errs = append(errs, fmt.Errorf("%s: %w", list, err))
	}
	return "", fmt.Errorf("image.checksum: is not set, and no list gives one for %s; set it, or image.checksumUrl\n%w", file, errors.Join(errs...))
}

func (r Reader) findChecksum(ctx context.Context, list, file string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, list, nil)
	if err != nil {
		return "", err
	}
	client := http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: r.Network.DialContext, DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return "", errors.New(response.Status)
	}
	lines := bufio.NewScanner(io.LimitReader(response.Body, maxChecksumList))
	for lines.Scan() {
		if m := checksumLine.FindStringSubmatch(lines.Text()); m != nil && m[2] == file {
			return strings.ToLower(m[1]), nil
		}
	}
	return "", errors.Join(errors.New("it has no such line"), lines.Err())
}
