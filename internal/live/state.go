package live

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"coldstart/components/record"
	preflight "coldstart/internal/plan"
)

// State is what a stack's state remembers. The zero value is a stack that has never been up.
type State struct {
	// Snapshot is what the program itself would read, secrets decrypted.
	Snapshot record.Snapshot
	Memory   preflight.Memory
	URNs     []URN
	// Kubeconfig is the stack's output, or empty until an update has succeeded.
	Kubeconfig string
	// Pending names the resources that a running or killed update was working on.
	Pending []string
}

// URN is Pulumi's name for a resource: urn:pulumi:STACK::PROJECT::PARENT_TYPE$TYPE::NAME.
type URN string

func (u URN) part(i int) string { return append(strings.SplitN(string(u), "::", 4), "", "", "")[i] }

// Type is the resource's own type, without its parents'.
func (u URN) Type() string { return u.part(2)[strings.LastIndex(u.part(2), "$")+1:] }

// Name is the name that the program gave the resource.
func (u URN) Name() string { return u.part(3) }

// RefreshCommand is the command, for a user to run, that reads one of the cluster's resources
// again. A full refresh would fail unless Proxmox and the Kubernetes API both answer.
func RefreshCommand(name string) string {
	return "pulumi refresh --target '**::" + record.Cluster + "/" + name + "'"
}

// Token returns the cluster's server-token or agent-token.
func (s State) Token(name string) string { return s.Snapshot[record.Cluster+"/"+name].Output }

// HostKey returns the key that a node showed on its first boot, or "" if it has had none.
func (s State) HostKey(node string) string { return s.Snapshot.HostKey(record.Cluster, node) }

// ParseState reads what `pulumi stack export --show-secrets` prints.
// It never passes on a parser's error, which could quote a secret.
func ParseState(export []byte) (s State, err error) {
	type resource struct {
		URN URN
		// Delete marks a resource that has been replaced, and is yet to be deleted.
		Delete  bool
		Outputs any
	}
	var file struct {
		Deployment *struct {
			Resources []resource
			Pending   []struct{ Resource resource } `json:"pending_operations"`
		}
	}
	if json.Unmarshal(export, &file) != nil || file.Deployment == nil {
		return s, errors.New("this is not the export of a Pulumi stack")
	}
	s.Snapshot = record.Snapshot{}
	for _, r := range file.Deployment.Resources {
		if r.Delete {
			continue
		}
		s.URNs = append(s.URNs, r.URN)
		if r.Outputs, err = reveal(r.Outputs); err != nil {
			return State{}, fmt.Errorf("the state of %s %w", r.URN.Name(), err)
		}
		if outputs, _ := r.Outputs.(map[string]any); r.URN.Type() == "pulumi:pulumi:Stack" {
			s.Kubeconfig, _ = outputs["kubeconfig"].(string)
		}
		outputs, _ := json.Marshal(r.Outputs) // it came from JSON
		if err := s.Snapshot.Add(string(r.URN), outputs); err != nil {
			return State{}, err
		}
	}
	for _, operation := range file.Deployment.Pending {
		s.Pending = append(s.Pending, operation.Resource.URN.Name())
	}
	s.Memory, err = preflight.Recall(s.Snapshot, record.Cluster)
	return s, err
}

// In Pulumi's state, a secret is an object in which this key has this value.
const signatureKey, secretSignature = "4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270"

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
		if v[signatureKey] == secretSignature {
			text, decrypted := v["plaintext"].(string)
			if !decrypted {
				return nil, errors.New("is encrypted; export it with --show-secrets")
			}
			var inner any
			if json.Unmarshal([]byte(text), &inner) != nil {
				return nil, errors.New("is not in a form that this release knows")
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
