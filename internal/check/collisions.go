package check

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"coldstart/internal/finding"
	"coldstart/internal/render"
	"coldstart/internal/settings"
)

// checkCollisions compares a stack with the project's other stacks.
func (p *proof) checkCollisions(projectDir string) {
	s, claims := p.stack, claimsOf(p.Tree)
	stacks, _ := settings.Stacks(projectDir) // The folder was read a moment ago.
	for _, name := range slices.DeleteFunc(stacks, func(name string) bool { return name == s.Stack }) {
		if other, _ := settings.LoadFile(projectDir, name); other == nil {
			p.reportSetting(finding.StackCollision, finding.Unknown, settings.FileName(name),
				"has errors, so this stack was not compared with it; run `coldstart check --stack %s`", name)
		} else if !other.IsExample() || s.IsExample() {
			p.compareMachines(other)
			p.compareClaims(projectDir, claims, other)
		}
	}
}

func (p *proof) compareMachines(other *settings.Settings) {
	addressesOf := func(s *settings.Settings) []address {
		return append(hostsOf(s), address{"network.loadBalancerPool", s.Network.LoadBalancerPool})
	}
	for _, ours := range addressesOf(p.stack) {
		for _, theirs := range addressesOf(other) {
			if ours.Contains(theirs.First) || theirs.Contains(ours.First) {
				p.reportSetting(finding.StackCollision, finding.Error, ours.key,
					"%s collides with %s of stack %s (%s); move one, or override this if they are on separate networks", ours, theirs.key, other.Stack, theirs)
			}
		}
	}
	severity, remedy := finding.Warning, "; choose another id if both endpoints are one Proxmox cluster"
	if other.Proxmox.Endpoint == p.stack.Proxmox.Endpoint {
		severity, remedy = finding.Error, ", on the same Proxmox; choose another id"
	}
	for _, theirs := range other.VMs() {
		if i := slices.IndexFunc(p.stack.Nodes(), func(n settings.Node) bool { return n.VMID == theirs.VMID }); i >= 0 {
			p.reportSetting(finding.StackCollision, severity, nodeKey(p.stack, i)+".vmId", "%d is also %s of stack %s%s", theirs.VMID, theirs.Name, other.Stack, remedy)
		}
	}
}

// address is one address or a range that a stack takes.
type address struct {
	key string
	settings.Range
}

func single(key string, a netip.Addr) address { return address{key, settings.Range{First: a, Last: a}} }

func (a address) String() string {
	return strings.Join(slices.Compact([]string{a.First.String(), a.Last.String()}), "-")
}

// hostsOf returns the addresses of a stack's VIP and nodes.
func hostsOf(s *settings.Settings) []address {
	all := []address{single("network.vip", s.Network.VIP)}
	for i, node := range s.Nodes() {
		all = append(all, single(nodeKey(s, i)+".address", node.Address))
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

// claim is a place outside the cluster that only one cluster may write to.
type claim struct {
	by *render.Object
	// what names the place, and harm says what happens when it is shared, and how to repair that.
	what, harm string
	// zones limit a DNS owner. None means all.
	zones []string
}

// claimsOf lists the DNS owner ids and backup locations of a tree.
func claimsOf(t *render.Tree) (claims []claim) {
	backups := func(o *render.Object, location, storage render.Fields) {
		if storage.Text("bucket") != "" && location.Text("accessMode") != "ReadOnly" {
			place := strings.TrimRight(location.Text("config", "s3Url"), "/") + "/" + path.Join(storage.Text("bucket"), storage.Text("prefix"))
			claims = append(claims, claim{
				by: o, what: "the backup bucket and prefix " + strings.TrimPrefix(render.Redact(place), "/"),
				harm: "each lists and expires the other's backups; give each stack its own prefix",
			})
		}
	}
	for _, r := range t.Releases {
		switch {
		case r.Partial:
		case r.Chart == "external-dns" && cmp.Or(argument(r.Values, "registry"), r.Values.Text("registry")) != "noop":
			owner := cmp.Or(argument(r.Values, "txt-owner-id"), r.Values.Text("txtOwnerId"), "default")
			claims = append(claims, claim{
				by: r.Object, what: fmt.Sprintf("the txtOwnerId %q", owner), zones: r.Values.Strings("domainFilters"),
				harm: "each deletes the other's DNS records; set txtOwnerId: ${CLUSTER_NAME}",
			})
		case r.Chart == "velero":
			for _, location := range r.Values.Items("configuration", "backupStorageLocation") {
				backups(r.Object, location, location)
			}
		}
	}
	for _, o := range t.OfType("velero.io/BackupStorageLocation") {
		backups(o, o.Spec(), o.Spec().Map("objectStorage"))
	}
	return claims
}

// compareClaims builds, as another stack has them, only the tiers in which this one claims something.
func (p *proof) compareClaims(projectDir string, claims []claim, other *settings.Settings) {
	var roots []string
	for _, c := range claims {
		root := c.by.Tier
		for len(root.Parents) > 0 {
			root = root.Parents[0]
		}
		roots = append(roots, root.Name())
	}
	if len(roots) == 0 {
		return
	}
	t, err := render.Stack(projectDir, other, roots...)
	for _, c := range claims {
		// If the other stack cannot be built, its own check says why.
		if err == nil && slices.ContainsFunc(claimsOf(t), c.collides) {
			p.report(finding.StackCollision, finding.Error, c.by, "shares %s with stack %s, so %s", c.what, other.Stack, c.harm)
		}
	}
}

func (c claim) collides(other claim) bool {
	return c.what == other.what && (len(c.zones) == 0 || len(other.zones) == 0 || slices.ContainsFunc(c.zones, func(a string) bool {
		return slices.ContainsFunc(other.zones, func(b string) bool { return strings.HasSuffix("."+a, "."+b) || strings.HasSuffix("."+b, "."+a) })
	}))
}
