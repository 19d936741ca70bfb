package check

import (
	"fmt"
	"net/netip"

	"coldstart/internal/check/rules"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
	"coldstart/internal/settings"
)

// collisions compares a stack with the project's other stacks.
func collisions(projectDir string, s *settings.Settings, t *tree.Tree) (findings Findings) {
	claims := rules.Claims(t)
	add := func(severity finding.Severity, key, format string, args ...any) {
		findings = append(findings, finding.Finding{
			Rule: finding.StackCollision, Severity: severity, Object: key, File: settings.FileName(s.Stack),
			Message: key + ": " + fmt.Sprintf(format, args...),
		})
	}
	stacks, _ := settings.Stacks(projectDir) // The folder was read a moment ago.
	for _, name := range stacks {
		if name == s.Stack {
			continue
		}
		other, _ := settings.LoadFile(projectDir, name)
		if other == nil {
			add(finding.Unknown, settings.FileName(name), "has errors, so this stack was not compared with it; run `coldstart check --stack %s`", name)
			continue
		}
		if other.IsExample() && !s.IsExample() {
			continue
		}
		findings = append(findings, sharedClaims(projectDir, claims, other)...)
		theirs := addressesOf(other)
		for _, ours := range addressesOf(s) {
			for _, their := range theirs {
				if ours.Contains(their.First) || their.Contains(ours.First) {
					add(finding.Error, ours.key, "%s collides with %s of stack %s (%s); move one, or override this if they are on separate networks", ours, their.key, name, their)
				}
			}
		}
		ids := map[int]string{}
		for _, node := range other.VMs() {
			ids[node.VMID] = node.Name
		}
		for i, node := range s.Nodes() {
			if owner, taken := ids[node.VMID]; taken && other.Proxmox.Endpoint == s.Proxmox.Endpoint {
				add(finding.Error, nodeKey(s, i)+".vmId", "%d is also %s of stack %s, on the same Proxmox; choose another id", node.VMID, owner, name)
			} else if taken {
				add(finding.Warning, nodeKey(s, i)+".vmId", "%d is also %s of stack %s; choose another id if both endpoints are one Proxmox cluster", node.VMID, owner, name)
			}
		}
	}
	return findings
}

// sharedClaims builds, as another stack has them, the tiers in which this one claims something outside the cluster.
func sharedClaims(projectDir string, claims []rules.Claim, other *settings.Settings) Findings {
	roots := map[string]bool{}
	for _, c := range claims {
		root := c.Tier
		for len(root.Parents) > 0 {
			root = root.Parents[0]
		}
		roots[root.Name()] = true
	}
	if len(roots) == 0 {
		return nil
	}
	t, err := someTiers(projectDir, other, func(tier string) bool { return roots[tier] })
	if err != nil {
		return nil // Its own check says why.
	}
	return rules.Shared(claims, rules.Claims(t), other.Stack)
}

// addresses is one address or a range that a stack takes.
type addresses struct {
	key string
	settings.Range
}

func (a addresses) String() string {
	if a.First == a.Last {
		return a.First.String()
	}
	return a.First.String() + "-" + a.Last.String()
}

func addressesOf(s *settings.Settings) []addresses {
	one := func(key string, a netip.Addr) addresses { return addresses{key, settings.Range{First: a, Last: a}} }
	all := []addresses{one("network.vip", s.Network.VIP), {"network.loadBalancerPool", s.Network.LoadBalancerPool}}
	for i, node := range s.Nodes() {
		all = append(all, one(nodeKey(s, i)+".address", node.Address))
	}
	return all
}

// nodeKey is the key of s.Nodes()[i].
func nodeKey(s *settings.Settings, i int) string {
	if i < len(s.Servers) {
		return fmt.Sprintf("servers[%d]", i)
	}
	return fmt.Sprintf("workers[%d]", i-len(s.Servers))
}
