package observe

import (
	"encoding/json"
	"errors"
	"fmt"

	"coldstart/components/record"
)

// Export is what the command reads of a stack's state. The zero value is a stack that has never been up.
type Export struct {
	// Snapshot is what the program itself would read, secrets decrypted.
	Snapshot record.Snapshot
	URNs     []record.URN
	// Kubeconfig is the stack's output, or empty until an update has succeeded.
	Kubeconfig string
	// Pending names the resources that a running or killed update was working on.
	Pending []string
}

// Token returns the cluster's server-token or agent-token.
func (s Export) Token(name string) string { return s.Snapshot[record.Cluster+"/"+name].Output }

// ParseExport reads what `pulumi stack export --show-secrets` prints.
// It never passes on a parser's error, which could quote a secret.
func ParseExport(export []byte) (s Export, err error) {
	type resource struct {
		URN record.URN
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
			return Export{}, fmt.Errorf("the state of %s %w", r.URN.Name(), err)
		}
		if outputs, _ := r.Outputs.(map[string]any); r.URN.Type() == "pulumi:pulumi:Stack" {
			s.Kubeconfig, _ = outputs["kubeconfig"].(string)
		}
		outputs, _ := json.Marshal(r.Outputs) // it came from JSON
		if err := s.Snapshot.Add(r.URN, outputs); err != nil {
			return Export{}, err
		}
	}
	for _, operation := range file.Deployment.Pending {
		s.Pending = append(s.Pending, operation.Resource.URN.Name())
	}
	return s, nil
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
