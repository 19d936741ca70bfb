package cluster

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/cluster/internal/kube"
)

type (
	issuer = kube.Object[struct {
		CA *struct {
			SecretName string `json:"secretName"`
		} `json:"ca"`
		ACME struct {
			Solvers []struct {
				DNS01 struct {
					Cloudflare struct {
						Token *keyRef `json:"apiTokenSecretRef"`
					} `json:"cloudflare"`
				} `json:"dns01"`
			} `json:"solvers"`
		} `json:"acme"`
	}, conditioned]

	certificate = kube.Object[struct {
		SecretName string   `json:"secretName"`
		DNSNames   []string `json:"dnsNames"`
		IssuerRef  named    `json:"issuerRef"`
	}, conditioned]
)

var (
	clusterIssuers = kube.Custom[issuer]("cert-manager.io/v1", "ClusterIssuer", "clusterissuers")
	issuers        = kube.Custom[issuer]("cert-manager.io/v1", "Issuer", "issuers")
	certificates   = kube.Custom[certificate]("cert-manager.io/v1", "Certificate", "certificates")
)

// reconcileCertificates issues a self-signed certificate wherever the issuer has the Secrets it needs. No ACME server is asked.
func reconcileCertificates(p *kube.Pass) {
	controller := running(p, "cert-manager-controller")
	if controller == nil {
		return
	}
	for _, kind := range []kube.Kind[issuer]{clusterIssuers, issuers} {
		for _, i := range kind.All(p) {
			var problem error
			if i.Spec.CA != nil {
				problem = needSecret(p, cmp.Or(i.Namespace, controller.Namespace), i.Spec.CA.SecretName, corev1.TLSCertKey, corev1.TLSPrivateKeyKey)
			}
			kind.SetStatus(p, i, verdict(i, "Ready", problem))
		}
	}
	for _, c := range certificates.All(p) {
		if c.DeletionTimestamp == nil {
			certificates.SetStatus(p, c, verdict(c, "Ready", issue(p, controller, c)))
		}
	}
}

func issue(p *kube.Pass, controller *corev1.Pod, c *certificate) error {
	ref := c.Spec.IssuerRef
	from := issuers.Find(p, c.Namespace, ref.Name)
	if ref.Kind == clusterIssuers.Kind {
		from = clusterIssuers.Find(p, "", ref.Name)
	}
	if from == nil || !from.Status.is("Ready") {
		return fmt.Errorf("issuer %s is missing or not ready", ref.Name)
	}
	for _, solver := range from.Spec.ACME.Solvers {
		if token := solver.DNS01.Cloudflare.Token; token != nil {
			if err := needSecret(p, cmp.Or(from.Namespace, controller.Namespace), token.Name, token.Key); err != nil {
				return err
			}
		}
	}
	if kube.Secrets.Find(p, c.Namespace, c.Spec.SecretName) != nil {
		return nil
	}
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	template := &x509.Certificate{DNSNames: c.Spec.DNSNames, NotBefore: time.Now(), NotAfter: time.Now().AddDate(0, 3, 0)}
	signed, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	return kube.Secrets.CreateAs(p, identity(controller), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Spec.SecretName, Labels: map[string]string{"controller.cert-manager.io/fao": "true"}},
		Type:       corev1.SecretTypeTLS,
		Data: map[string][]byte{
			corev1.TLSCertKey:       pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}),
			corev1.TLSPrivateKeyKey: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
		},
	})
}
