package rules

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

// Claim is a place outside the cluster that only one cluster may write to.
type Claim struct {
	tree.Placed
	// What names the place, and Harm says what happens when it is shared, and how to repair that.
	What, Harm string
	// zones limit a DNS owner. None means all.
	zones []string
}

// Claims lists the DNS owner ids and backup locations of a tree.
func Claims(t *tree.Tree) (claims []Claim) {
	backups := func(o tree.Placed, location, storage build.Fields) {
		if storage.Text("bucket") != "" && location.Text("accessMode") != "ReadOnly" {
			place := strings.TrimRight(location.Text("config", "s3Url"), "/") + "/" + path.Join(storage.Text("bucket"), storage.Text("prefix"))
			claims = append(claims, Claim{
				Placed: o, What: "the backup bucket and prefix " + strings.TrimPrefix(build.Redact(place), "/"),
				Harm: "each lists and expires the other's backups; give each stack its own prefix",
			})
		}
	}
	for _, r := range t.Releases() {
		switch {
		case r.Partial:
		case r.Chart == "external-dns" && cmp.Or(argument(r.Values, "registry"), r.Values.Text("registry")) != "noop":
			owner := cmp.Or(argument(r.Values, "txt-owner-id"), r.Values.Text("txtOwnerId"), "default")
			claims = append(claims, Claim{
				Placed: r.Placed, What: fmt.Sprintf("the txtOwnerId %q", owner), zones: r.Values.Strings("domainFilters"),
				Harm: "each deletes the other's DNS records; set txtOwnerId: ${CLUSTER_NAME}",
			})
		case r.Chart == "velero":
			for _, location := range r.Values.Items("configuration", "backupStorageLocation") {
				backups(r.Placed, location, location)
			}
		}
	}
	for _, tier := range t.Tiers {
		for _, o := range tier.Objects {
			if o.Type() == "velero.io/BackupStorageLocation" {
				backups(tree.Placed{Object: o, Tier: tier}, o.Body.Map("spec"), o.Body.Map("spec", "objectStorage"))
			}
		}
	}
	return claims
}

// Shared reports each of ours that another stack claims too.
func Shared(ours, theirs []Claim, stack string) (findings finding.List) {
	for _, c := range ours {
		if slices.ContainsFunc(theirs, c.collides) {
			findings = append(findings, finding.Finding{
				Rule: finding.StackCollision, Severity: finding.Error, Tier: c.Tier.Name(), Object: c.String(), File: c.File,
				Message: fmt.Sprintf("%s shares %s with stack %s, so %s", describe(c.Placed), c.What, stack, c.Harm),
			})
		}
	}
	return findings
}

func (c Claim) collides(other Claim) bool {
	return c.What == other.What && (len(c.zones) == 0 || len(other.zones) == 0 || slices.ContainsFunc(c.zones, func(a string) bool {
		return slices.ContainsFunc(other.zones, func(b string) bool { return strings.HasSuffix("."+a, "."+b) || strings.HasSuffix("."+b, "."+a) })
	}))
}
