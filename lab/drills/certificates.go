//go:build linux

package drills

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"coldstart/lab/harness"
	"coldstart/lab/internal/k3s"
	"coldstart/lab/internal/pki"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{Name: "certificates-expire", Setup: dayTwo, Run: intact(certificatesExpire),
		Claim: "an update with no edit renews k3s's certificates, node by node before they end, and also after they have ended"})
}

func certificatesExpire(ctx context.Context, l *harness.Lab) error {
	const day = 24 * time.Hour
	endIn := func(left time.Duration) func() error {
		return eachCertificate(l, func(c certificate) error { return c.redate(time.Now().Add(left)) })
	}
	renewed := eachCertificate(l, func(c certificate) error {
		if time.Until(c.NotAfter) < 360*day {
			return fmt.Errorf("%s ends on %s", c.file, c.NotAfter)
		}
		return nil
	})
	nothingToDo := sparing(ctx, l, pulumiStep(ctx, l, "up", "--yes", "--skip-preview", "--expect-no-changes"))
	return steps(
		endIn(20*day),
		func() error { return available(ctx, l, saying(ctx, l.Up, "k3s renews its certificates")) },
		renewed,
		nothingToDo,

		endIn(-day),
		onEach(l, serverNames(l), "! k3s kubectl get nodes"),
		upAfter(ctx, l),
		renewed,
		func() error { return proc.Wait(ctx, "the VIP", time.Minute, func() error { return l.Ping(ctx) }) },
		nothingToDo,
	)
}

// certificate is one that k3s has issued to a node.
type certificate struct {
	x509.Certificate
	issuer pki.Pair
	// file and kubeconfig are paths outside the node. Only a server has the second.
	file, kubeconfig string
}

// eachCertificate is a step that visits every node's certificates, apart from the authorities.
func eachCertificate(l *harness.Lab, visit func(certificate) error) func() error {
	return func() (err error) {
		var authorities []pki.Pair
		for _, name := range nodeNames(l) { // The servers come first, and have the authorities' keys.
			m, missing := l.Machine(name)
			if missing != nil {
				return missing
			}
			var leaves []certificate
			for _, folder := range []string{"server/tls", "server/tls/etcd", "server/tls/kube-*", "agent"} {
				files, _ := filepath.Glob(m.Path("var/lib/rancher/k3s", folder, "*.crt"))
				for _, file := range files {
					pair, _ := pki.Load(file[:len(file)-len(".crt")])
					switch cert, noKey := pair.TLS(); {
					case noKey != nil: // a copy of an authority
					case cert.Leaf.IsCA:
						authorities = append(authorities, pair)
					default:
						leaves = append(leaves, certificate{Certificate: *cert.Leaf, file: file, kubeconfig: m.Path(k3s.Kubeconfig)})
					}
				}
			}
			if len(leaves) == 0 {
				return errors.New(name + " has no certificate")
			}
			for _, c := range leaves {
				i := slices.IndexFunc(authorities, func(ca pki.Pair) bool { return ca.Signed(&c.Certificate) })
				if i < 0 {
					return errors.New("no authority of the cluster signed " + c.file)
				}
				c.issuer = authorities[i]
				err = errors.Join(err, visit(c))
			}
		}
		return err
	}
}

// redate gives the certificate another end, in its file and in the kubeconfig that holds a copy of that file.
func (c certificate) redate(end time.Time) error {
	old, unread := os.ReadFile(c.file)
	leaf, unsigned := c.issuer.Redate(c.Certificate, end)
	if err := cmp.Or(unread, unsigned); err != nil {
		return err
	}
	_, chain := pem.Decode(old)
	dated, encode := slices.Concat(leaf, chain), base64.StdEncoding.AppendEncode
	err := os.WriteFile(c.file, dated, 0o644)
	if config, _ := os.ReadFile(c.kubeconfig); bytes.Contains(config, encode(nil, old)) {
		err = cmp.Or(err, os.WriteFile(c.kubeconfig, bytes.ReplaceAll(config, encode(nil, old), encode(nil, dated)), 0o600))
	}
	return err
}
