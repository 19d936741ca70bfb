package doctor

import (
	"crypto/tls"
	"crypto/x509"
	"errors"

	"coldstart/internal/observe"
	"coldstart/internal/plan"

	"sigs.k8s.io/yaml"
)

// Kubeconfig is the stack's output, and whether it works from here.
type Kubeconfig struct {
	Server string
	Client plan.Certificate
	// Err is why the API did not answer to it.
	Err error
}

// parseKubeconfig reads the one cluster and user that the program exports.
func parseKubeconfig(text string) (*Kubeconfig, *tls.Config) {
	var file struct {
		Clusters []struct {
			Cluster struct {
				Server     string `json:"server"`
				ServerName string `json:"tls-server-name"`
				CA         []byte `json:"certificate-authority-data"`
			}
		}
		Users []struct {
			User struct {
				Certificate []byte `json:"client-certificate-data"`
				Key         []byte `json:"client-key-data"`
			}
		}
	}
	unreadable := &Kubeconfig{Err: errors.New("it cannot be read")} // a parser's error could quote the key
	if yaml.Unmarshal([]byte(text), &file) != nil || len(file.Clusters) != 1 || len(file.Users) != 1 {
		return unreadable, nil
	}
	cluster, user, roots := file.Clusters[0].Cluster, file.Users[0].User, x509.NewCertPool()
	pair, err := tls.X509KeyPair(user.Certificate, user.Key)
	client := observe.ParseCertificate("the kubeconfig's client certificate", user.Certificate)
	if err != nil || client == nil || !roots.AppendCertsFromPEM(cluster.CA) {
		return unreadable, nil
	}
	return &Kubeconfig{Server: cluster.Server, Client: *client},
		&tls.Config{RootCAs: roots, ServerName: cluster.ServerName, Certificates: []tls.Certificate{pair}}
}
