package recovery

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"coldstart/components/record"
	"coldstart/internal/plan"
)

// forget drops the VMs and images of a Proxmox host from an export, and every reference to them.
// Pulumi's own `state delete` would take all that depends on them too, the tokens included.
func forget(export []byte, host string) (edited []byte, names []string, err error) {
	// The state is not typed, so that fields which a later Pulumi adds are written back.
	var file map[string]any
	decoder := json.NewDecoder(bytes.NewReader(export))
	decoder.UseNumber()
	if decoder.Decode(&file) != nil {
		return nil, nil, errors.New("`pulumi stack export` did not print a stack's state")
	}
	deployment, _ := file["deployment"].(map[string]any)
	resources, _ := deployment["resources"].([]any)
	var kept, gone []any
	isGone := func(urn any) bool { return slices.Contains(gone, urn) }
	dropFrom := func(lists map[string]any, key string) {
		if urns, isList := lists[key].([]any); isList {
			lists[key] = slices.DeleteFunc(urns, isGone)
		}
	}
	for _, entry := range resources { // each comes after those that it refers to
		r, _ := entry.(map[string]any)
		urn, _ := r["urn"].(string)
		if outputs, _ := r["outputs"].(map[string]any); isOnProxmox(record.URN(urn)) && outputs["nodeName"] == host {
			gone, names = append(gone, urn), append(names, record.URN(urn).Name())
			continue
		}
		dropFrom(r, "dependencies")
		dropFrom(r, "replaceWith")
		byProperty, _ := r["propertyDependencies"].(map[string]any)
		for key := range byProperty {
			dropFrom(byProperty, key)
		}
		if isGone(r["deletedWith"]) {
			delete(r, "deletedWith")
		}
		kept = append(kept, r)
	}
	if len(names) > 0 {
		deployment["resources"] = kept
	}
	edited, err = json.Marshal(file)
	return edited, names, err
}

// isOnProxmox is true of VMs and images.
func isOnProxmox(urn record.URN) bool { return strings.HasPrefix(urn.Type(), "proxmoxve:") }

// ForgetHost takes a dead Proxmox host's VMs out of state. A refresh cannot: it
// fails when a host does not answer.
func (s *Session) ForgetHost(ctx context.Context, host string) error {
	export, err := s.CLI.Run(ctx, "", "stack", "export")
	if err != nil {
		return err
	}
	edited, names, err := forget(export, host)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		return fmt.Errorf("the state of stack %s has nothing on a Proxmox host called %q", s.CLI.Stack, host)
	}
	if err := s.Facts(ctx).HostIsDead(s.State, host); err != nil {
		return plan.Refused(err)
	}
	if err := s.Confirm(fmt.Sprintf("This makes stack %s forget what it had on %s, protected or not:\n  %s\n"+
		"Nothing is deleted in Proxmox. Those VMs must never start again: they have the addresses of their successors.",
		s.CLI.Stack, host, strings.Join(names, "\n  "))); err != nil {
		return err
	}
	if _, err := s.CLI.Run(ctx, string(edited), "stack", "import"); err != nil {
		return err
	}
	s.sayf("Forgot %s. Give its nodes another host, and another vmId if Proxmox still lists theirs. Then raise their generation and run `pulumi up`; "+
		"or, if most servers are lost, run `coldstart restore etcd`.", host)
	return nil
}
