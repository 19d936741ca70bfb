package k3s

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/internal/kube"
	"coldstart/lab/internal/pki"
)

// supervisorPort is where nodes join. The real k3s serves that on 6443, which
// here belongs to the real API server.
const supervisorPort = "9345"

const secretsPath = "/api/v1/namespaces/kube-system/secrets"

type bootstrapAnswer struct {
	Bootstrap bootstrap
	Address   string
}

type joinRequest struct{ Name, Password, Address string }

type joinAnswer struct {
	CA      []byte
	Kubelet pki.Pair
	Servers []string
}

// dialSupervisor trusts the CA that the server offers, as a short token does,
// and then checks that the certificate names the host.
func (n *node) dialSupervisor(ctx context.Context, host string) (*kube.Client, error) {
	base := "https://" + host + ":" + supervisorPort
	var ca []byte
	if err := kube.New(base, &tls.Config{InsecureSkipVerify: true}, "").Get(ctx, "/cacerts", &ca); err != nil { //nolint:gosec // see above
		return nil, fmt.Errorf("failed to get CA certs: %w", err)
	}
	return kube.New(base, pki.ClientConfig(ca, pki.Pair{}), n.config.text("token")), nil
}

func (s *server) supervise(ctx context.Context) error {
	mux := http.NewServeMux()
	handle := func(pattern string, tokens []string, serve func(*http.Request) (any, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if tokens != nil && !slices.Contains(tokens, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")) {
				http.Error(w, "not authorized", http.StatusUnauthorized)
			} else if answer, err := serve(r); err != nil {
				http.Error(w, err.Error(), http.StatusForbidden)
			} else {
				_ = json.NewEncoder(w).Encode(answer)
			}
		})
	}
	handle("GET /cacerts", nil, func(*http.Request) (any, error) { return s.bootstrap.Authorities["server-ca"].Cert, nil })
	handle("GET /bootstrap", []string{s.bootstrap.Token}, func(*http.Request) (any, error) {
		return bootstrapAnswer{Bootstrap: s.bootstrap, Address: s.address}, nil
	})
	handle("POST /join", []string{s.bootstrap.Token, s.bootstrap.Critical["agent-token"]}, func(r *http.Request) (any, error) {
		var request joinRequest
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			return nil, err
		}
		return s.admit(r.Context(), request)
	})
	return s.serveTLS(ctx, ":"+supervisorPort, tlsDir+"/serving-kube-apiserver", mux)
}

// serveTLS serves until ctx ends, with the certificate files that have the stem.
func (n *node) serveTLS(ctx context.Context, address, stem string, handler http.Handler) error {
	listener, err := net.Listen("tcp4", address)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	web := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}
	go func() { n.fail(web.ServeTLS(listener, stem+".crt", stem+".key")) }()
	return nil
}

func passwordSecret(node string) string { return node + ".node-password.k3s" }

// admit gives a node its certificate, if its password is the one that the name
// was first registered with.
func (s *server) admit(ctx context.Context, node joinRequest) (answer joinAnswer, err error) {
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(node.Password)))
	secret := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: passwordSecret(node.Name)}, Data: map[string][]byte{"hash": []byte(hash)}}
	if err = s.admin.Get(ctx, secretsPath+"/"+secret.Name, &secret); apierrors.IsNotFound(err) {
		err = s.admin.Post(ctx, secretsPath, secret, nil)
	}
	if err != nil {
		return answer, err
	}
	if string(secret.Data["hash"]) != hash {
		return answer, errors.New("Node password rejected, duplicate hostname or contents of '/etc/rancher/node/password' may not match server node-passwd entry") //nolint:staticcheck // k3s's words
	}
	members, membersErr := s.etcd.members(ctx)
	for _, m := range members {
		if !m.IsLearner {
			answer.Servers = append(answer.Servers, m.host())
		}
	}
	answer.CA = s.bootstrap.Authorities["server-ca"].Cert
	answer.Kubelet, err = s.bootstrap.Authorities["client-ca"].Issue("system:node:"+node.Name, []string{"system:nodes"}, []string{node.Address})
	return answer, cmp.Or(membersErr, err)
}
