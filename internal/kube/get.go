package kube

import (
	"context"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"coldstart/internal/observe"
	"coldstart/internal/remote"
)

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
