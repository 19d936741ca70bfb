package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"time"
)

type member struct {
	path string
	mode int64
}

// pack returns a .tar.gz that says nothing of the machine or the moment that made it.
func pack(modified time.Time, members ...member) ([]byte, error) {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	for _, m := range members {
		content, err := os.ReadFile(m.path)
		if err != nil {
			return nil, err
		}
		if err := files.WriteHeader(&tar.Header{Name: filepath.Base(m.path), Mode: m.mode, Size: int64(len(content)), ModTime: modified}); err != nil {
			return nil, err
		}
		if _, err := files.Write(content); err != nil {
			return nil, err
		}
	}
	err := errors.Join(files.Close(), zipped.Close())
	return archive.Bytes(), err
}
