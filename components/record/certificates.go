package record

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"strings"
	"time"
)

// RenewalWindow is how long before their end certificates are renewed. k3s renews its own only when it starts in their
// last 120 days, or 90 in older releases (its CertificateRenewDays). The day that is left over is for a wrong clock.
const RenewalWindow = 89 * 24 * time.Hour

// CredentialsSuffix follows the cluster's name in that of the step which issues the kubeconfig's certificate.
const CredentialsSuffix = "/credentials"

// KubeconfigEnds returns when the kubeconfig's client certificate ends. known is false if state has none.
func KubeconfigEnds(past Snapshot, cluster string) (end time.Time, known bool) {
	parts := strings.Fields(past[cluster+CredentialsSuffix].Stdout) // the CA, the certificate and the key
	if len(parts) != 3 {
		return end, false
	}
	text, _ := base64.StdEncoding.DecodeString(parts[1]) // what is not base64 has no PEM block either
	block, _ := pem.Decode(text)
	if block == nil {
		return end, false
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return end, false
	}
	return certificate.NotAfter, true
}
