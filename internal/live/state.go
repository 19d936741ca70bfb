package live

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/sig"

	"coldstart/components/state"
	"coldstart/internal/preflight"
)

// Cluster starts the name of every resource. It repeats stacks.ClusterName, so
// that the program may import a package that imports this one.
const Cluster = "cluster"

// State is what a stack's state remembers. The zero value is a stack that has never been up.
type State struct {
	// Snapshot is what the program itself would read, secrets decrypted.
	Snapshot state.Snapshot
	Memory   preflight.Memory
	// Kubeconfig is the stack's output, or empty until an update has succeeded.
	Kubeconfig string
	// Pending names the resources that a running or killed update was working on.
	Pending []string

	kept map[string]string
}

// Kept returns the value that state.Once keeps under a name, such as cluster/server-token.
func (s State) Kept(name string) string { return s.kept[name] }

// HostKey returns the key that a node showed on its first boot, or "" if it has had none.
func (s State) HostKey(node string) string {
	return s.Snapshot[Cluster+"/"+node+"/first-boot"].Stdout
}

// ParseState reads what `pulumi stack export --show-secrets` prints.
func ParseState(export []byte) (State, error) {
	var file struct {
		Deployment *struct {
			Resources []struct {
				URN     resource.URN
				Delete  bool
				Outputs map[string]any
			}
			Pending []apitype.OperationV2 `json:"pending_operations"`
		}
	}
	// Parser errors are dropped throughout, because they could quote a secret.
	if json.Unmarshal(export, &file) != nil || file.Deployment == nil {
		return State{}, errors.New("this is not the export of a Pulumi stack")
	}
	s := State{Snapshot: state.Snapshot{}, kept: map[string]string{}}
	for _, r := range file.Deployment.Resources {
		if !r.URN.IsValid() || r.Delete { // a replaced resource that is yet to be deleted
			continue
		}
		if err := s.add(r.URN, r.Outputs); err != nil {
			return State{}, fmt.Errorf("the state of %s %w", r.URN.Name(), err)
		}
	}
	for _, operation := range file.Deployment.Pending {
		if urn := operation.Resource.URN; urn.IsValid() {
			s.Pending = append(s.Pending, urn.Name())
		}
	}
	var err error
	s.Memory, err = preflight.Recall(s.Snapshot, Cluster)
	return s, err
}

var errUnknownForm = errors.New("is not in a form that this release knows")

func (s *State) add(urn resource.URN, outputs map[string]any) error {
	isRoot := urn.Type() == resource.RootStackType
	if !isRoot && (!strings.HasPrefix(urn.Name(), Cluster+"/") || strings.HasPrefix(string(urn.Type()), "coldstart:")) {
		return nil
	}
	plain, err := reveal(outputs)
	if err != nil {
		return err
	}
	var known struct {
		state.Resource
		Output     string `json:"output"`
		Kubeconfig string `json:"kubeconfig"`
	}
	if data, err := json.Marshal(plain); err != nil || json.Unmarshal(data, &known) != nil {
		return errUnknownForm
	}
	if isRoot {
		s.Kubeconfig = known.Kubeconfig
		return nil
	}
	known.Type = string(urn.Type())
	s.Snapshot[urn.Name()] = known.Resource
	if known.Type == state.RecordType {
		s.kept[urn.Name()] = known.Output
	}
	return nil
}

// reveal replaces each secret's envelope, at any depth, with its value.
func reveal(value any) (_ any, err error) {
	switch v := value.(type) {
	case []any:
		for i := range v {
			if v[i], err = reveal(v[i]); err != nil {
				return nil, err
			}
		}
	case map[string]any:
		if v[sig.Key] == sig.Secret {
			text, decrypted := v["plaintext"].(string)
			if !decrypted {
				return nil, errors.New("is encrypted; export it with --show-secrets")
			}
			var inner any
			if json.Unmarshal([]byte(text), &inner) != nil {
				return nil, errUnknownForm
			}
			return reveal(inner)
		}
		for key := range v {
			if v[key], err = reveal(v[key]); err != nil {
				return nil, err
			}
		}
	}
	return value, nil
}
