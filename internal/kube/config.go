// Package kube is the commands' way in to a stack's Kubernetes API. The Pulumi program must not import it, since client-go is large.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/tools/clientcmd/api/latest"

	"coldstart/internal/observe"
	"coldstart/internal/remote"
	"coldstart/internal/run"
	"coldstart/internal/settings"
)

// credentialVariable holds the client's certificate and key, as a credential plugin prints them.
const credentialVariable = "COLDSTART_KUBE_CREDENTIAL"

// ErrUnreadable stands in for a parser's error, which could quote the key.
var ErrUnreadable = errors.New("the stack's kubeconfig output cannot be read")

// Require fails for a stack that has exported no kubeconfig.
func Require(s *observe.Stack) error {
	if s.Kubeconfig == "" {
		return fmt.Errorf("stack %s has no kubeconfig until a `pulumi up` has succeeded. If a server is up, try `coldstart ssh %s sudo k3s kubectl get nodes`",
			s.Settings.Stack, s.Settings.Servers[0].Name)
	}
	return nil
}

// Config returns the stack's kubeconfig, for any client of client-go.
func Config(s *observe.Stack) (*rest.Config, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(s.Kubeconfig))
	if err != nil {
		return nil, cmp.Or(Require(s), ErrUnreadable)
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{} // the server has its own rate limits
	return config, nil
}

// Run runs a program with KUBECONFIG set, and returns its exit status. The client's key
// is only in that program's environment, so nothing secret is left on disk however this process ends.
// With tunnel, the API is reached over SSH, on the first server where it is ready.
func Run(ctx context.Context, s *observe.Stack, tunnel bool, streams run.Streams, program string, args ...string) (status int, err error) {
	config, err := clientcmd.Load([]byte(s.Kubeconfig))
	if err != nil || api.MinifyConfig(config) != nil {
		return 0, cmp.Or(Require(s), ErrUnreadable)
	}
	current := config.Contexts[config.CurrentContext]
	cluster, user := config.Clusters[current.Cluster], config.AuthInfos[current.AuthInfo]
	if cluster == nil || user == nil {
		return 0, ErrUnreadable
	}
	if tunnel {
		server, err := s.DialServer(ctx)
		if err != nil {
			return 0, err
		}
		defer server.Close()
		listener, err := server.Forward(fmt.Sprint("127.0.0.1:", settings.APIPort))
		if err != nil {
			return 0, err
		}
		defer listener.Close()
		cluster.Server, cluster.TLSServerName = "https://"+listener.Addr().String(), "" // every server's certificate names 127.0.0.1
	}
	version := authv1.SchemeGroupVersion.String()
	secret, err := json.Marshal(authv1.ExecCredential{
		TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "ExecCredential"},
		Status:   &authv1.ExecCredentialStatus{ClientCertificateData: string(user.ClientCertificateData), ClientKeyData: string(user.ClientKeyData)},
	})
	if err != nil {
		return 0, err
	}
	*user = api.AuthInfo{Exec: &api.ExecConfig{APIVersion: version, Command: "printenv", Args: []string{credentialVariable}, InteractiveMode: api.NeverExecInteractiveMode}}
	file, err := os.CreateTemp("", "coldstart-kubeconfig-")
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(latest.Codec.Encode(config, file), file.Close()); err != nil {
		return 0, err
	}
	env := []string{"KUBECONFIG=" + file.Name(), credentialVariable + "=" + string(secret)}
	return run.Command{Program: program, Env: env}.Attach(ctx, streams, args...)
}

// maxAnswer is far above the pod list of any home lab.
const maxAnswer = 64 << 20

// Getter returns the body at a path of the API, or one of apimachinery's errors. It can only read.
type Getter func(ctx context.Context, path string) ([]byte, error)

// Direct reads from this machine.
func Direct(r observe.Reader, config *rest.Config) Getter {
	client, unusable := discovery.NewDiscoveryClientForConfig(config)
	return func(ctx context.Context, path string) ([]byte, error) {
		if unusable != nil {
			return nil, ErrUnreadable
		}
		ctx, cancel := r.Within(ctx, 1)
		defer cancel()
		stream, err := client.RESTClient().Get().RequestURI(path).MaxRetries(0).Stream(ctx)
		if err != nil {
			return nil, observe.Explain(ctx, err)
		}
		defer stream.Close()
		body, err := io.ReadAll(http.MaxBytesReader(nil, stream, maxAnswer))
		return body, observe.Explain(ctx, err)
	}
}

// Through reads with a server's own kubectl, which needs neither the VIP nor the stack's kubeconfig.
func Through(r observe.Reader, server *remote.Shell) Getter {
	return func(ctx context.Context, path string) ([]byte, error) {
		ctx, cancel := r.Within(ctx, 3) // the command gives up sooner, which keeps the login
		defer cancel()
		body, err := server.Run(ctx, `kc get --raw "$API_PATH"`, map[string]string{"API_PATH": path})
		if err != nil && strings.Contains(err.Error(), "(NotFound)") {
			return nil, apierrors.NewNotFound(schema.GroupResource{}, path)
		}
		return body, err
	}
}
