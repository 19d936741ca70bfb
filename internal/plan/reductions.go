package plan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"coldstart/internal/tiers"
)

// vars are the variables that the last update gave to Flux.
func (p *planner) vars() map[string]string { return p.State.Resource("flux-vars").Data }

// reductions names everything but nodes that the update removes, lowers or unprotects, and whom it lets in.
// An owner who did not mean one of these has the wrong stack file in front of them.
func (p *planner) reductions() (lines []string) {
	add := func(format string, items []string) {
		if len(items) > 0 {
			lines = append(lines, fmt.Sprintf(format, strings.Join(items, ", ")))
		}
	}
	platform, own, parts := p.removedTiers()
	add("remove the tiers %s: what they run is deleted, and their claims and databases stay", platform)
	add("remove your tiers %s: what they applied keeps running, with its data, until you delete it", own)
	add("switch off %s", parts)
	add("lower %s", p.lowered())

	had, have := p.vars(), tiers.Vars(p.s)
	add("remove the variables %s", without(slices.Sorted(maps.Keys(had)), slices.Collect(maps.Keys(have))))
	add("take away the login of %s", without(tiers.People(had), tiers.People(have)))

	var unprotected, hadKeys []string
	for _, n := range p.Nodes {
		if n.Current != nil && n.Current.Protected && !n.Protect {
			unprotected = append(unprotected, n.Name)
		}
		hadKeys = append(hadKeys, keyNames(p.State.Resource(n.Name+"/ssh-keys").Var("KEYS"))...)
	}
	add("lift the protection of %s", unprotected)
	if keys := keyNames(strings.Join(p.s.SSH.AuthorizedKeys, "\n")); p.State.Founded() {
		add("authorise the SSH keys %s", without(keys, hadKeys))
		add("revoke the SSH keys %s", without(hadKeys, keys))
	}
	if strings.Contains(p.serverConfig(), "etcd-s3: true") && p.s.Etcd.S3.Bucket == "" {
		lines = append(lines, "stop copying etcd's snapshots to the bucket")
	}
	return lines
}

// without returns the items that are not among others, sorted and each once.
func without(items, others []string) []string {
	items = slices.Compact(slices.Sorted(slices.Values(items)))
	return slices.DeleteFunc(items, func(item string) bool { return slices.Contains(others, item) })
}

// removedTiers returns the platform's tiers that go, the owner's, and the optional parts that go from tiers that stay.
func (p *planner) removedTiers() (platform, own, parts []string) {
	graph := tiers.Graph(p.s)
	for _, name := range p.State.Cluster.Past.Between(p.State.Name+"/tiers/", "") {
		switch i := slices.IndexFunc(graph, func(t *tiers.Tier) bool { return t.Name == name }); {
		case i >= 0:
			for _, part := range without(p.State.Resource("tiers/"+name).Spec.Components, graph[i].Components) {
				if !strings.Contains(part, "without/") { // dropping one of those brings apps in
					parts = append(parts, part+" in the tier "+name)
				}
			}
		case tiers.Reserved(p.s, name):
			platform = append(platform, name)
		default:
			own = append(own, name)
		}
	}
	return platform, own, parts
}

var (
	quantityName = regexp.MustCompile(`_(VERSION|RETENTION|REPLICAS|INSTANCES|SIZE)(_QUOTED)?$`)
	number       = regexp.MustCompile(`\d+`)
	releaseTag   = regexp.MustCompile(`(?:/download/|/kube-vip:)(v[\d.]+)`)
	retention    = regexp.MustCompile(`etcd-snapshot-retention: (\d+)`)
)

// lowered returns each version, count, size and time to keep that falls.
func (p *planner) lowered() (lowered []string) {
	numbers := func(text string) (all []int) {
		for _, digits := range number.FindAllString(text, -1) {
			n, _ := strconv.Atoi(digits) // zero if it is too long to be a quantity
			all = append(all, n)
		}
		return all
	}
	compare := func(what, from, to string) {
		if to != "" && slices.Compare(numbers(to), numbers(from)) < 0 {
			lowered = append(lowered, fmt.Sprintf("%s %s → %s", what, strings.Trim(from, `"`), strings.Trim(to, `"`)))
		}
	}
	found := func(pattern *regexp.Regexp, text string) string {
		return append(pattern.FindStringSubmatch(text), "", "")[1]
	}

	had, have := p.vars(), tiers.Vars(p.s)
	for _, name := range slices.Sorted(maps.Keys(had)) {
		if quantityName.MatchString(name) {
			compare(strings.ToLower(strings.ReplaceAll(strings.TrimSuffix(name, "_QUOTED"), "_", " ")), had[name], have[name])
		}
	}
	compare("versions.flux", found(releaseTag, p.State.Resource("flux-controllers").When("url")), p.s.Versions.Flux)
	compare("versions.gatewayApi", found(releaseTag, p.State.Resource("gateway-api").When("url")), p.s.Versions.GatewayAPI)
	compare("versions.kubeVip", found(releaseTag, p.ofAServer("kube-vip", "MANIFEST")), p.s.Versions.KubeVip)
	compare("etcd.snapshotRetention", found(retention, p.serverConfig()), strconv.Itoa(p.s.Etcd.SnapshotRetention))
	return lowered
}

// serverConfig is the configuration that k3s last got on a server. It holds secrets.
func (p *planner) serverConfig() string { return p.ofAServer("k3s", "CONFIG") }

// ofAServer returns a variable that a step was last given, on the first server that has had the step.
func (p *planner) ofAServer(step, variable string) string {
	for _, n := range p.s.Servers {
		if value := p.State.Resource(n.Name + "/" + step).Var(variable); value != "" {
			return value
		}
	}
	return ""
}

// keyNames returns the ends of public keys, a key a line, which is enough to find each in the stack file.
func keyNames(keys string) (names []string) {
	for line := range strings.Lines(keys) {
		if fields := strings.Fields(line); len(fields) > 1 {
			names = append(names, "..."+fields[1][max(0, len(fields[1])-12):])
		}
	}
	return names
}
