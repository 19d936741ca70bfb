package drills

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"coldstart/lab/internal/k3s"
	"coldstart/lab/internal/pki"
)

// certificates visits those that k3s has issued to each node.
func certificates(s *script, args []string) (string, error) {
	var authorities []pki.Pair
	// The servers come first, and have the authorities' keys.
	return each(s.ts.Getenv("NODES"), func(node string) (string, error) {
		m, err := s.Machine(node)
		if err != nil {
			return "", err
		}
		leaves := map[string]*x509.Certificate{}
		for _, folder := range []string{"server/tls", "server/tls/etcd", "server/tls/kube-*", "agent"} {
			files, _ := filepath.Glob(m.Path("var/lib/rancher/k3s", folder, "*.crt"))
			for _, file := range files {
				pair, _ := pki.Load(strings.TrimSuffix(file, ".crt"))
				switch cert, noKey := pair.TLS(); {
				case noKey != nil: // a copy of an authority
				case cert.Leaf.IsCA:
					authorities = append(authorities, pair)
				default:
					leaves[file] = cert.Leaf
				}
			}
		}
		if len(leaves) == 0 {
			err = errors.New("it has no certificate")
		}
		for file, leaf := range leaves {
			switch issuer := slices.IndexFunc(authorities, func(ca pki.Pair) bool { return ca.Signed(leaf) }); {
			case issuer < 0:
				err = errors.New("no authority of the cluster signed " + file)
			case len(args) > 0:
				days, malformed := strconv.Atoi(args[0])
				dated, unsigned := authorities[issuer].Redate(*leaf, time.Now().AddDate(0, 0, days))
				err = cmp.Or(err, malformed, unsigned, replaceLeaf(file, m.Path(k3s.Kubeconfig), dated))
			case leaf.NotAfter.Before(time.Now().AddDate(0, 0, 360)):
				err = fmt.Errorf("%s ends on %s", file, leaf.NotAfter)
			}
		}
		return "", err
	})
}

// replaceLeaf changes a certificate in its file, and in the kubeconfig that holds a copy of that file.
func replaceLeaf(file, kubeconfig string, leaf []byte) error {
	old, err := os.ReadFile(file)
	_, chain := pem.Decode(old)
	dated, encode := slices.Concat(leaf, chain), base64.StdEncoding.AppendEncode
	err = cmp.Or(err, os.WriteFile(file, dated, 0o644))
	if config, _ := os.ReadFile(kubeconfig); bytes.Contains(config, encode(nil, old)) {
		err = cmp.Or(err, os.WriteFile(kubeconfig, bytes.ReplaceAll(config, encode(nil, old), encode(nil, dated)), 0o600))
	}
	return err
}
