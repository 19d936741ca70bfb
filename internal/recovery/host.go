package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/common/apitype"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	"coldstart/components/proxmox"
	"coldstart/stacks/settings"
)

// deployment is a stack's state, with its secrets still encrypted.
type deployment struct {
	apitype.DeploymentV3
	envelope apitype.UntypedDeployment
}

func (s *Session) export(ctx context.Context) (*deployment, error) {
	text, err := s.CLI.Run(ctx, "", "stack", "export")
	if err != nil {
		return nil, err
	}
	d := &deployment{}
	if err := json.Unmarshal(text, &d.envelope); err != nil {
		return nil, err
	}
	return d, json.Unmarshal(d.envelope.Deployment, &d.DeploymentV3)
}

// forget drops the VMs and images of a Proxmox host, and every reference to them.
// Pulumi's own `state delete` would take all that depends on them too, the tokens included.
func (d *deployment) forget(host string) (names []string) {
	gone := map[resource.URN]bool{}
	d.Resources = slices.DeleteFunc(d.Resources, func(r apitype.ResourceV3) bool {
		if (r.Type != proxmox.VMType && r.Type != proxmox.FileType) || r.Inputs["nodeName"] != host {
			return false
		}
		gone[r.URN], names = true, append(names, r.URN.Name())
		return true
	})
	isGone := func(urn resource.URN) bool { return gone[urn] }
	for i := range d.Resources {
		r := &d.Resources[i]
		r.Dependencies = slices.DeleteFunc(r.Dependencies, isGone)
		for key, urns := range r.PropertyDependencies {
			r.PropertyDependencies[key] = slices.DeleteFunc(urns, isGone)
		}
	}
	return names
}

// ForgetHost takes a dead Proxmox host's VMs out of state. A refresh cannot: it
// fails when a host does not answer.
func (s *Session) ForgetHost(ctx context.Context, host string) error {
	d, err := s.export(ctx)
	if err != nil {
		return err
	}
	names := d.forget(host)
	if len(names) == 0 {
		return fmt.Errorf("the state of stack %s has nothing on a Proxmox host called %q", s.CLI.Stack, host)
	}
	hosted := slices.DeleteFunc(s.Settings.Nodes(), func(n settings.Node) bool {
		past := s.Memory.Machines[n.Name]
		return !past.Exists || past.Identity == nil || past.Identity.Host != host
	})
	for _, a := range s.askAll(ctx, hosted, "true", nil) {
		if a.err == nil {
			err = errors.Join(err, fmt.Errorf("%s runs on %s and answers, so that host is not dead", a.node.Name, host))
		}
	}
	if err != nil {
		return unchanged(err)
	}
	if err := s.Confirm(fmt.Sprintf("This makes stack %s forget what it had on %s, protected or not:\n  %s\n"+
		"Nothing is deleted in Proxmox. Those VMs must never start again: they have the addresses of their successors.",
		s.CLI.Stack, host, strings.Join(names, "\n  "))); err != nil {
		return err
	}
	if d.envelope.Deployment, err = json.Marshal(d.DeploymentV3); err != nil {
		return err
	}
	text, err := json.Marshal(d.envelope)
	if err != nil {
		return err
	}
	if _, err := s.CLI.Run(ctx, string(text), "stack", "import"); err != nil {
		return err
	}
	s.sayf("Forgot %s. Give its nodes another host, and another vmId if Proxmox still lists theirs. Then raise their generation and run `pulumi up`; "+
		"or, if most servers are lost, run `coldstart restore etcd`.", host)
	return nil
}
