package k3s

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
)

// newerOnDisk refuses a disk that has seen a rotation of the encryption key which the datastore has not.
func newerOnDisk(stored bootstrap) error {
	var local bootstrap
	text, _ := os.ReadFile(bootstrapFile) // a blank server has none
	if json.Unmarshal(text, &local) == nil && len(local.EncryptionKeys) > len(stored.EncryptionKeys) {
		return errors.New(encryptionFile + " newer than datastore and could cause a cluster outage")
	}
	return nil
}

// reconcile brings the disk of a server that has etcd data up to date with the bootstrap data in there.
func (s *server) reconcile(ctx context.Context) error {
	key, aead, err := sealing(s.bootstrap.Token)
	if err != nil {
		return err
	}
	var found struct{ KVs []keyValue }
	err = retry(ctx, "etcd to have a quorum", func(ctx context.Context) error {
		return s.etcd.Post(ctx, "/v3/kv/range", keyValue{Key: key}, &found)
	})
	switch {
	case err != nil || s.founding:
		return err
	case len(found.KVs) == 0:
		return errors.New("no bootstrap data found in datastore - check server token value")
	}
	var stored bootstrap
	text, err := aead.Open(nil, nil, found.KVs[0].Value, nil)
	if err = cmp.Or(err, json.Unmarshal(text, &stored), newerOnDisk(stored)); err != nil {
		return err
	}
	s.bootstrap.EncryptionKeys = stored.EncryptionKeys
	return s.bootstrap.save()
}

func newEncryptionKey() []byte {
	key := make([]byte, 32)
	_, _ = rand.Read(key)
	return key
}

// rotateKeys is `k3s secrets-encrypt rotate-keys`. Each server takes the new key up when it next starts.
// Unlike k3s, it rewrites no Secret, and so it keeps the older keys.
func rotateKeys(ctx context.Context, n *node) error {
	saved, loadErr := loadBootstrap(n.config)
	store, dialErr := dialEtcd("127.0.0.1")
	if err := cmp.Or(loadErr, dialErr); err != nil {
		return err
	}
	saved.EncryptionKeys = slices.Insert(saved.EncryptionKeys, 0, newEncryptionKey())
	if err := (&server{bootstrap: saved, etcd: store}).storeBootstrap(ctx); err != nil {
		return err
	}
	fmt.Println("keys rotated")
	return saved.save()
}
