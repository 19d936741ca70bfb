package mirror

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"runtime"
)

var helmAddress = regexp.MustCompile(`^get\.helm\.sh/(helm-v\d+\.\d+\.\d+-linux-` + runtime.GOARCH + `\.tar\.gz)(\.sha256sum)?$`)

// helm serves the lab's own Helm, and its checksum, at any release's address.
func (s *server) helm(url string) ([]byte, error) {
	match := helmAddress.FindStringSubmatch(url)
	if match == nil || s.Helm == "" {
		return nil, errUnknown
	}
	program, err := os.ReadFile(s.Helm)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&out, gzip.NoCompression) // fails only on an unknown level
	archive := tar.NewWriter(zipped)
	headerErr := archive.WriteHeader(&tar.Header{Name: "linux-" + runtime.GOARCH + "/helm", Mode: 0o755, Size: int64(len(program))})
	_, err = archive.Write(program)
	if err = cmp.Or(headerErr, err, archive.Close(), zipped.Close()); err != nil || match[2] == "" {
		return out.Bytes(), err
	}
	return fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(out.Bytes()), match[1]), nil
}
