// Package scaffold makes a new stack, and the project around it when there is none.
package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"coldstart/internal/check/fit"
	"coldstart/internal/settings"
)

// Answers are what the user typed. An empty one takes its default.
type Answers struct {
	Name string

	Subnet, Gateway, FirstAddress string
	DNS                           []string

	Servers, Workers, FirstVMID, Cores, VLAN int
	Memory, Datastore, Bridge                string
	Protect                                  bool

	Proxmox         string
	ProxmoxHosts    []string
	ProxmoxInsecure bool

	Domain, Issuer string

	GitURL, Branch, Directory string
	// KnownHosts are the git server's host keys.
	KnownHosts string
}

// Defaults that are init's own. The rest are the settings'.
const (
	DefaultServers = 3
	defaultVMID    = 300
	maxNodes       = 1000
)

// Draft is a stack file that is valid and not yet written.
type Draft struct {
	File     []byte
	Settings *settings.Settings
	Warnings settings.Problems
	// Remote is the repository's URL as the user wrote it. The settings have it as Flux needs it.
	Remote string
}

// flags names the flag behind each setting, so that an error points at what was typed.
var flags = map[string]string{
	"network.cidr": "--subnet", "network.gateway": "--gateway", "network.dns": "--dns",
	"servers": "--servers", "workers": "--workers", "host": "--proxmox-hosts", "vmId": "--first-vm-id",
	"proxmox.endpoint": "--proxmox", "git.url": "--git-url", "git.branch": "--branch", "git.knownHosts": "--known-hosts",
	"platform.domain": "--domain", "platform.issuer": "--issuer",
	"nodeDefaults.datastore": "--datastore", "nodeDefaults.bridge": "--bridge", "nodeDefaults.vlan": "--vlan",
	"nodeDefaults.cores": "--cores", "nodeDefaults.memory": "--memory",
}

// Compose proposes addresses and VM ids that none of the project's other stacks
// has, and returns the stack file. It contacts nothing and writes nothing.
func Compose(a Answers, others []*settings.Settings) (*Draft, error) {
	f, err := a.layOut(others)
	if err != nil {
		return nil, err
	}
	file, err := f.render()
	if err != nil {
		return nil, err
	}
	s, problems := settings.Parse(a.Name, file)
	if s != nil {
		// Secrets and host keys come later; an example's name would only be refused at the first up.
		problems = append(problems, slices.DeleteFunc(s.Placeholders(), func(p settings.Problem) bool { return !isPlaceholder(p) })...)
		if p := s.Platform; p.LetsEncrypt() && !fit.PublicDomain(p.Domain) {
			problems = append(problems, settings.Problem{Key: "platform.domain", Message: "Let's Encrypt issues no certificate for " + p.Domain +
				", which is not a public domain; give one that you own, or leave --issuer out"})
		}
	}
	if problems.Err() != nil {
		return nil, byFlag(problems)
	}
	remote := strings.TrimSpace(a.GitURL)
	return &Draft{File: file, Settings: s, Remote: remote, Warnings: append(problems, relativePath(remote)...)}, nil
}

// relativePath warns of an scp-style URL whose path starts in the account's home. Flux takes only
// ssh:// URLs, and sends their path with its leading slash, so it has no way to ask for such a path.
func relativePath(remote string) settings.Problems {
	login, path, _ := strings.Cut(remote, ":")
	_, host, _ := strings.Cut(login, "@")
	if strings.HasPrefix(path, "/") || slices.Contains([]string{"github.com", "gitlab.com", "codeberg.org", "bitbucket.org"}, host) {
		return nil
	}
	return settings.Problems{{Key: "git.url", Warning: true, Message: fmt.Sprintf(
		"Flux will ask %s for /%s, with the leading slash. To Gitea, Forgejo and GitLab that is the same repository. "+
			"On a plain SSH server it is not: there, write the full path, as in %s:/home/git/%s", host, path, login, strings.TrimPrefix(path, "~/"))}}
}

// CheckName refuses a name that no stack can have.
func CheckName(name string) error {
	_, problems := settings.FromConfig(name, nil, nil)
	return about("stack", problems)
}

// CheckToken refuses a Proxmox token of the wrong form, without repeating it.
func CheckToken(token string) error {
	const key = "proxmoxToken"
	_, problems := settings.FromConfig("any", map[string]string{key: token}, []string{key})
	return about(key, problems)
}

func about(key string, problems settings.Problems) error {
	return slices.DeleteFunc(problems, func(p settings.Problem) bool { return p.Key != key }).Err()
}

// Fault returns what is wrong with one flag's answer, while later ones are still to be given.
func Fault(a Answers, others []*settings.Settings, flag string) error {
	a.Proxmox, a.GitURL = cmp.Or(a.Proxmox, "pending.invalid"), cmp.Or(a.GitURL, "https://pending.invalid/repository")
	if _, err := Compose(a, others); err != nil {
		for line := range strings.Lines(err.Error()) {
			if message, ours := strings.CutPrefix(line, flag+": "); ours {
				return errors.New(strings.TrimSpace(message))
			}
		}
	}
	return nil
}

func isPlaceholder(p settings.Problem) bool { return strings.Contains(p.Message, "is a placeholder") }

func byFlag(problems settings.Problems) error {
	var renamed settings.Problems
	for _, p := range problems {
		list, _, _ := strings.Cut(p.Key, "[")
		_, field, _ := strings.Cut(p.Key, "].")
		if field != "" {
			list = field
		}
		p.Key, p.Line = cmp.Or(flags[list], p.Key), 0
		if !slices.Contains(renamed, p) {
			renamed = append(renamed, p)
		}
	}
	return renamed.Err()
}

func (a Answers) layOut(others []*settings.Settings) (*stackFile, error) {
	subnet, gateway, dns, first, err := a.parseNetwork()
	if a.Servers < 1 || a.Servers > maxNodes {
		err = errors.Join(err, fmt.Errorf("--servers: %d is out of range; give 1, 3, 5 or 7", a.Servers))
	} else if a.Workers < 0 || a.Workers > maxNodes-a.Servers {
		err = errors.Join(err, fmt.Errorf("--workers: %d is out of range; give 0 or more, and %d nodes at most", a.Workers, maxNodes))
	}
	if err != nil {
		return nil, err
	}
	used := usedBy(others)
	used.reserve(gateway, "the router")
	for _, resolver := range dns {
		used.reserve(resolver, "a resolver")
	}
	used.reserve(addressIn(a.Proxmox), "Proxmox")
	used.reserve(addressIn(a.GitURL), "the git server")
	count := a.Servers + a.Workers
	block, err := used.propose(subnet, first, count)
	if err != nil {
		return nil, err
	}
	id, err := used.vmIDs(a.FirstVMID, count)
	if err != nil {
		return nil, err
	}

	f := &stackFile{Answers: a, CIDR: subnet, Router: gateway, Resolvers: dns, Block: block}
	f.PodCIDR, f.ServiceCIDR = clusterRanges(subnet, dns, count)
	hosts := a.ProxmoxHosts
	if len(hosts) == 0 {
		hosts = []string{defaultOf[settings.Machine]("host")}
	}
	for i := range count {
		n := nodeLine{Address: offset(block.VIP, 1+i), VMID: id + i, Host: hosts[i%len(hosts)]}
		if i < a.Servers {
			n.Name = "k3s-" + a.Name + "-" + strconv.Itoa(i+1)
			f.ServerLines = append(f.ServerLines, n)
		} else {
			n.Name = "k3s-" + a.Name + "-worker-" + strconv.Itoa(i-a.Servers+1)
			f.WorkerLines = append(f.WorkerLines, n)
		}
	}
	return f, nil
}

// ParseSubnet also takes a host's address with its prefix length, as ip addr prints it.
func ParseSubnet(text string) (netip.Prefix, error) {
	subnet, err := netip.ParsePrefix(strings.Join(strings.Fields(text), ""))
	if err != nil || !subnet.Addr().Is4() || subnet.Bits() < 8 {
		return netip.Prefix{}, fmt.Errorf("%.80q is not an IPv4 subnet of /8 or less; write it as 192.168.1.0/24", text)
	}
	return subnet.Masked(), nil
}

// ParseAddress reads one IPv4 address.
func ParseAddress(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(strings.TrimSpace(text))
	if err != nil || !address.Is4() {
		return netip.Addr{}, fmt.Errorf("%.80q is not an IPv4 address; write it as 192.168.1.1", text)
	}
	return address, nil
}

func (a Answers) parseNetwork() (subnet netip.Prefix, gateway netip.Addr, dns []netip.Addr, first netip.Addr, err error) {
	if subnet, err = ParseSubnet(a.Subnet); err != nil {
		err = fmt.Errorf("--subnet: %w", err)
	}
	parse := func(flag, text string, otherwise netip.Addr) netip.Addr {
		if strings.TrimSpace(text) == "" {
			return otherwise
		}
		address, bad := ParseAddress(text)
		if bad != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", flag, bad))
		}
		return address
	}
	gateway = parse("--gateway", a.Gateway, subnet.Addr().Next())
	first = parse("--first-address", a.FirstAddress, netip.Addr{})
	for _, text := range a.DNS {
		dns = append(dns, parse("--dns", text, gateway))
	}
	if len(dns) == 0 {
		dns = []netip.Addr{gateway}
	}
	return subnet, gateway, dns, first, err
}
