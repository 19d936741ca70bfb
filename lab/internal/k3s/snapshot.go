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
	"os"
	"os/exec"
	"time"

	"coldstart/lab/internal/kube"
	"coldstart/lab/internal/proc"
)

// keyValue is an entry of etcd, as its JSON gateway takes and gives it.
type keyValue struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value,omitempty"`
}

// sealing returns the key in etcd, as k3s derives it, and a cipher for the bootstrap data there.
func sealing(token string) (key []byte, aead cipher.AEAD, err error) {
	name, secret := sha256.Sum256([]byte(token)), sha256.Sum256([]byte("bootstrap "+token))
	block, err := aes.NewCipher(secret[:])
	if err == nil {
		aead, err = cipher.NewGCMWithRandomNonce(block)
	}
	return fmt.Appendf(nil, "/bootstrap/%.6x", name), aead, err
}

// storeBootstrap puts the CAs in etcd, and so in every snapshot, encrypted with the token.
func (s *server) storeBootstrap(ctx context.Context) error {
	key, aead, err := sealing(s.bootstrap.Token)
	text, marshalErr := json.Marshal(s.bootstrap)
	if err = cmp.Or(err, marshalErr); err != nil {
		return err
	}
	return s.etcd.Post(ctx, "/v3/kv/put", keyValue{key, aead.Seal(nil, nil, text, nil)}, nil)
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
	case exec.CommandContext(ctx, "systemctl", "is-active", "--quiet", "k3s").Run() == nil:
		return errors.New("listen tcp :6443: bind: address already in use")
	}
	if err := os.Rename(etcdDir, fmt.Sprintf("%s-old-%d", etcdDir, time.Now().Unix())); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	member, err := n.memberName()
	// etcdctl wants to make the folder itself.
	if err = cmp.Or(err, os.RemoveAll(etcdDir)); err != nil {
		return err
	}
	_, err = proc.Output(exec.CommandContext(ctx, program("etcdctl"), "snapshot", "restore", file, "--data-dir="+etcdDir, "--name="+member,
		"--initial-cluster="+member+"="+n.peerURL(), "--initial-cluster-token="+member, "--initial-advertise-peer-urls="+n.peerURL()))
	if err != nil {
		return err
	}
	saved, err := n.readBootstrap(ctx, member)
	if err != nil {
		return err
	}
	if err := errors.Join(writeFile(etcdDir+"/name", []byte(member)), writeFile(bootstrapFile, saved)); err != nil {
		return err
	}
	log.Print("Managed etcd cluster membership has been reset, restart without --cluster-reset flag now.")
	return nil
}

// readBootstrap runs the restored etcd on loopback, without the certificates that are still inside it.
func (n *node) readBootstrap(ctx context.Context, member string) ([]byte, error) {
	key, aead, err := sealing(n.config.text("token"))
	if err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	const client = "http://127.0.0.1:2399"
	store, err := spawn("etcd", []string{
		"--name=" + member, "--data-dir=" + etcdDir, "--listen-peer-urls=http://127.0.0.1:2400", "--listen-client-urls=" + client, "--advertise-client-urls=" + client,
	}, func(err error) { fail(fmt.Errorf("etcd exited: %w", err)) })
	if err != nil {
		return nil, err
	}
	defer store.stop(10 * time.Second)
	var found struct{ KVs []keyValue }
	err = retry(ctx, "the restored etcd", func(ctx context.Context) error {
		return kube.New(client, nil, "").Post(ctx, "/v3/kv/range", keyValue{Key: key}, &found)
	})
	if err != nil {
		return nil, err
	}
	if len(found.KVs) == 0 {
		return nil, errors.New("bootstrap data already found and encrypted with different token")
	}
	return aead.Open(nil, nil, found.KVs[0].Value, nil)
}
