package mirror

import (
	"bytes"
	"slices"
	"sync"

	"golang.org/x/crypto/ssh"
)

// access is who may use the git server, and whether it is up.
type access struct {
	mu      sync.Mutex
	keys    []ssh.PublicKey
	offline bool
}

// SetDeployKeys replaces the keys that may log in with those of these private keys.
func (a *access) SetDeployKeys(privateKeys ...string) error {
	var keys []ssh.PublicKey
	for _, text := range privateKeys {
		signer, err := ssh.ParsePrivateKey([]byte(text))
		if err != nil {
			return err
		}
		keys = append(keys, signer.PublicKey())
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.keys = keys
	return nil
}

// SetOffline makes the server hang up on everyone, or stop doing so.
func (a *access) SetOffline(offline bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.offline = offline
}

func (a *access) isOffline() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.offline
}

func (a *access) admits(key ssh.PublicKey) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.ContainsFunc(a.keys, func(k ssh.PublicKey) bool { return bytes.Equal(k.Marshal(), key.Marshal()) })
}
