package k3s

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"
	"syscall"

	"coldstart/lab/internal/kube"
)

// keyValue is an entry of etcd, as its JSON gateway takes and gives it.
type keyValue struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value,omitempty"`
}

// sealing returns the key in etcd, as k3s derives it, and a cipher for the bootstrap data there.
func sealing(token string) ([]byte, cipher.AEAD) {
	name, secret := sha256.Sum256([]byte(token)), sha256.Sum256([]byte("bootstrap "+token))
	block, _ := aes.NewCipher(secret[:]) // neither fails for a key of this size
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return fmt.Appendf(nil, "/bootstrap/%.6x", name), aead
}

// storeBootstrap puts the CAs in etcd, and so in every snapshot, encrypted with the token.
func (s *server) storeBootstrap(ctx context.Context) error {
	key, aead := sealing(s.bootstrap.Token)
	return s.etcd.Post(ctx, "/v3/kv/put", keyValue{key, aead.Seal(nil, nil, s.bootstrap.encode(), nil)}, nil)
}

// storedBootstrap waits for a quorum. It fails with missing if etcd holds nothing for the token.
func (e etcd) storedBootstrap(ctx context.Context, token string, missing error) (b bootstrap, err error) {
	key, aead := sealing(token)
	var found struct{ KVs []keyValue }
	err = retry(ctx, "etcd to have a quorum", func(ctx context.Context) error { return e.Post(ctx, "/v3/kv/range", keyValue{Key: key}, &found) })
	if err != nil || len(found.KVs) == 0 {
		return b, cmp.Or(err, missing)
	}
	text, err := aead.Open(nil, nil, found.KVs[0].Value, nil)
	err = cmp.Or(err, json.Unmarshal(text, &b))
	return b, err
}

var errOtherToken = errors.New("bootstrap data already found and encrypted with different token")

// reconcile brings the disk of a server up to date with the bootstrap data in etcd.
func (s *server) reconcile(ctx context.Context) error {
	stored, err := s.etcd.storedBootstrap(ctx, s.bootstrap.Token, errors.New("no bootstrap data found in datastore - check server token value"))
	if err = cmp.Or(err, newerOnDisk(stored)); err != nil {
		return err
	}
	s.bootstrap.EncryptionKeys = stored.EncryptionKeys
	return s.bootstrap.save()
}

// newerOnDisk refuses a disk that has seen a rotation of the encryption key which the datastore has not.
func newerOnDisk(stored bootstrap) error {
	var local bootstrap
	if readJSON(bootstrapFile, &local) == nil && len(local.EncryptionKeys) > len(stored.EncryptionKeys) {
		return errors.New(encryptionFile + " newer than datastore and could cause a cluster outage")
	}
	return nil
}

// rotateKeys is `k3s secrets-encrypt rotate-keys`. Each server takes the new key up when it next starts.
// Unlike k3s, it rewrites no Secret, and so it keeps the older keys.
func rotateKeys(ctx context.Context, n *node) error {
	s := &server{node: n, etcd: dialEtcd("127.0.0.1")}
	if err := s.loadBootstrap(ctx); err != nil {
		return err
	}
	s.bootstrap.EncryptionKeys = slices.Insert(s.bootstrap.EncryptionKeys, 0, randomBytes(32))
	if err := s.storeBootstrap(ctx); err != nil {
		return err
	}
	fmt.Println("keys rotated")
	return s.bootstrap.save()
}

// resetCluster is `k3s server --cluster-reset`, from a local file. As in k3s, the
// old data has been moved away by the time that the token is checked.
func resetCluster(ctx context.Context, n *node) error {
	file := n.config.text("cluster-reset-restore-path")
	switch {
	case n.config.text("server") != "":
		return errors.New("cannot perform cluster-reset while server URL is set")
	case file == "" || n.config.on("etcd-s3"):
		return errors.New("the lab's k3s resets only from a local snapshot, with --etcd-s3=false")
	case serverIsActive(ctx):
		return errors.New("listen tcp :6443: bind: address already in use")
	}
	if err := setDataAside(); err != nil {
		return err
	}
	member := n.newMemberName()
	if err := etcdctl(ctx, append([]string{"snapshot", "restore", file}, n.memberFlags(member)...)...); err != nil {
		return err
	}
	// The restored etcd runs on loopback, without the certificates that are still inside it.
	const client = "http://127.0.0.1:2399"
	args := []string{"--name=" + member, "--data-dir=" + etcdDir, "--listen-peer-urls=http://127.0.0.1:2400", "--listen-client-urls=" + client, "--advertise-client-urls=" + client}
	if err := n.spawn(ctx, "etcd", args, syscall.SIGTERM, etcdExit); err != nil {
		return err
	}
	saved, err := etcd{kube.New(client, nil, "")}.storedBootstrap(ctx, n.config.text("token"), errOtherToken)
	if err != nil {
		return err
	}
	if err := errors.Join(writeFile(memberFile, []byte(member)), writeFile(bootstrapFile, saved.encode())); err != nil {
		return err
	}
	log.Print("Managed etcd cluster membership has been reset, restart without --cluster-reset flag now.")
	return nil
}
