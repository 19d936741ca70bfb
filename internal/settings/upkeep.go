package settings

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"coldstart/internal/yamltext"

	"golang.org/x/crypto/ssh"
)

// OS is the nodes' operating system.
type OS struct {
	Generation int `key:"generation" default:"1" range:"1-1000000" doc:"Raise it to upgrade every node's packages and reboot where needed, one drained node at a time."`
	// It is on by default so that no cluster's security updates stop unless its stack file says so.
	UnattendedUpgrades bool `key:"unattendedUpgrades" default:"true" doc:"Let each VM's image upgrade its own packages every day, with no drain. init writes false, which leaves upgrades to os.generation."`
}

const maxAuthorizedKeys = 100

func (v *validator) upkeep() {
	v.authorizedKeys()
	v.k3sOptions()
	if _, err := v.s.RegistryLogins(); err != nil {
		v.errorf("registryCredentials", "%v. Write each line as `ghcr.io USER PASSWORD`, and set it again with `pulumi config set --secret registryCredentials < FILE`", err)
	}
}

// authorizedKeys leaves each key once, sorted and without its comment. An item may hold several lines,
// as a forge's USER.keys does. It never repeats one, which may be a private key.
func (v *validator) authorizedKeys() {
	var keys []string
	for i, item := range v.s.SSH.AuthorizedKeys {
		at := fmt.Sprintf("ssh.authorizedKeys[%d]", i)
		if strings.Contains(item, "PRIVATE KEY") {
			v.errorf(at, "is a private key, which must not be in the stack file; list the line in its .pub file")
			continue
		}
		for line := range strings.SplitSeq(yamltext.Plain(item), "\n") {
			if line = strings.TrimSpace(line); item != "" && (line == "" || line[0] == '#') {
				continue
			}
			switch key, comment, options, _, err := ssh.ParseAuthorizedKey([]byte(line)); {
			case err != nil:
				v.errorf(at, "is not an SSH public key; list the whole line of a .pub file, such as ssh-ed25519 AAAA... me")
			case len(options) > 0 || strings.Contains(key.Type(), "-cert-"):
				v.errorf(at, "is not a plain public key; remove what stands before the key's type, and list no certificate")
			case strings.Contains(comment, " AAAA"):
				v.errorf(at, "has two keys on one line; make each an item of the list")
			default:
				keys = append(keys, strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))))
			}
		}
	}
	if v.s.SSH.AuthorizedKeys = slices.Compact(slices.Sorted(slices.Values(keys))); len(keys) > maxAuthorizedKeys {
		v.errorf("ssh.authorizedKeys", "has %d keys, and the limit is %d; remove some", len(keys), maxAuthorizedKeys)
	}
}

// RegistryLogin is an account at a container registry.
type RegistryLogin struct {
	Username string
	Password Secret
}

var loginLinePattern = regexp.MustCompile(`^(?:https?://)?(\S+?)(?:/|/v[12]/?)?[ \t]+(\S+)[ \t]+(.+)$`)

// RegistryLogins reads registryCredentials, by the host that a node dials. Its error repeats nothing of the secret.
func (s *Settings) RegistryLogins() (map[string]RegistryLogin, error) {
	logins := map[string]RegistryLogin{}
	for i, line := range strings.Split(s.RegistryCredentials.Reveal(), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		m := loginLinePattern.FindStringSubmatch(line)
		if m == nil || strings.ContainsFunc(m[2]+m[3], unicode.IsControl) {
			return nil, fmt.Errorf("line %d is not a registry, a user and a password", i+1)
		}
		host := strings.ToLower(m[1])
		// containerd looks credentials up by the host that answers, not by the one in the image's name.
		if host == "docker.io" || host == "index.docker.io" {
			host = "registry-1.docker.io"
		}
		if host == "*" || !registryPattern.MatchString(host) {
			return nil, fmt.Errorf("line %d does not start with a registry's host name, with no path", i+1)
		}
		if _, repeated := logins[host]; repeated {
			return nil, fmt.Errorf("line %d repeats a registry, and a node has one login for each", i+1)
		}
		logins[host] = RegistryLogin{m[2], NewSecret(m[3])}
	}
	return logins, nil
}
