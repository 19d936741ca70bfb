package observe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"

	"sigs.k8s.io/yaml"

	"coldstart/internal/run"
	"coldstart/internal/settings"
)

const (
	// credentialVariable holds the client's certificate and key, as a credential plugin prints them.
	credentialVariable = "COLDSTART_KUBE_CREDENTIAL"
	credentialVersion  = "client.authentication.k8s.io/v1"
)

// kubeconfig is the one cluster, user and context that the program exports.
type kubeconfig struct {
	APIVersion     string          `json:"apiVersion"`
	Kind           string          `json:"kind"`
	CurrentContext string          `json:"current-context"`
	Contexts       json.RawMessage `json:"contexts"`
	Clusters       []struct {
		Name    string `json:"name"`
		Cluster struct {
			Server     string `json:"server"`
			ServerName string `json:"tls-server-name,omitempty"`
			CA         []byte `json:"certificate-authority-data"`
		} `json:"cluster"`
	} `json:"clusters"`
	Users []struct {
		Name string   `json:"name"`
		User kubeUser `json:"user"`
	} `json:"users"`
}

type kubeUser struct {
	Certificate []byte            `json:"client-certificate-data,omitempty"`
	Key         []byte            `json:"client-key-data,omitempty"`
	Plugin      *credentialPlugin `json:"exec,omitempty"`
}

type credentialPlugin struct {
	APIVersion      string   `json:"apiVersion"`
	Command         string   `json:"command"`
	Args            []string `json:"args"`
	InteractiveMode string   `json:"interactiveMode"`
}

type execCredential struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Status     struct {
		Certificate string `json:"clientCertificateData"`
		Key         string `json:"clientKeyData"`
	} `json:"status"`
}

// RequireKubeconfig fails for a stack that has exported none.
func (s *Stack) RequireKubeconfig() error {
	if s.Kubeconfig == "" {
		return fmt.Errorf("stack %s has no kubeconfig until a `pulumi up` has succeeded. If a server is up, try `coldstart ssh %s sudo k3s kubectl get nodes`",
			s.Settings.Stack, s.Settings.Servers[0].Name)
	}
	return nil
}

// WithKubeconfig runs a program with KUBECONFIG set, and returns its exit status. The client's key
// is only in that program's environment, so nothing secret is left on disk however this process ends.
// With tunnel, the API is reached over SSH, on the first server where it is ready.
func (s *Stack) WithKubeconfig(ctx context.Context, tunnel bool, streams run.Streams, program string, args ...string) (status int, err error) {
	if err := s.RequireKubeconfig(); err != nil {
		return 0, err
	}
	var config kubeconfig
	if yaml.Unmarshal([]byte(s.Kubeconfig), &config) != nil || len(config.Clusters) != 1 || len(config.Users) != 1 {
		return 0, errors.New("the stack's kubeconfig output cannot be read") // the parser's error could quote the key
	}
	if tunnel {
		server, err := s.DialServer(ctx)
		if err != nil {
			return 0, err
		}
		defer server.Close()
		listener, err := server.Forward("127.0.0.1:" + strconv.Itoa(settings.APIPort))
		if err != nil {
			return 0, err
		}
		defer listener.Close()
		// Every server's certificate names 127.0.0.1.
		config.Clusters[0].Cluster.Server, config.Clusters[0].Cluster.ServerName = "https://"+listener.Addr().String(), ""
	}

	user, credential := &config.Users[0].User, execCredential{APIVersion: credentialVersion, Kind: "ExecCredential"}
	credential.Status.Certificate, credential.Status.Key = string(user.Certificate), string(user.Key)
	*user = kubeUser{Plugin: &credentialPlugin{APIVersion: credentialVersion, Command: "printenv", Args: []string{credentialVariable}, InteractiveMode: "Never"}}
	secret, err := json.Marshal(credential)
	if err != nil {
		return 0, err
	}
	file, err := os.CreateTemp("", "coldstart-kubeconfig-")
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(json.NewEncoder(file).Encode(config), file.Close()); err != nil {
		return 0, err
	}
	env := []string{"KUBECONFIG=" + file.Name(), credentialVariable + "=" + string(secret)}
	return run.Command{Program: program, Env: env}.Attach(ctx, streams, args...)
}
