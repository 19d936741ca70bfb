package settings

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/yamltext"

	"golang.org/x/crypto/ssh"
)

// The ports that a Forward stands for.
const (
	SSHPort = 22
	APIPort = 6443
)

var (
	hostNamePattern = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9.-]{0,251}[A-Za-z0-9])?$`)
	loginPattern    = regexp.MustCompile(`^[a-z_][a-z0-9_.-]{0,31}$`)
	// URLs reach YAML through Flux's substitution, so they may hold nothing that means something there.
	plainURLPattern = regexp.MustCompile(`^[A-Za-z0-9._~:/@%+=-]{1,1000}$`)
	scpPattern      = regexp.MustCompile(`^([^@/:]+@[^@/:]+):/?(.+)$`)
	gitPathPattern  = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*(/[A-Za-z0-9_][A-Za-z0-9_.-]*)*$`)
	registryPattern = regexp.MustCompile(`^(\*|[a-z0-9][a-z0-9.-]*(:\d{1,5})?)$`)
	sha256Pattern   = regexp.MustCompile(`^[0-9a-f]{64}$`)
	// Debian and Ubuntu keep their newest image in a folder of one of these names.
	movingImagePattern = regexp.MustCompile(`/(latest|current|release)/[^/]+$`)
	imageSumPattern    = regexp.MustCompile(`^([0-9a-f]{64}|[0-9a-f]{128})$`)
)

func (v *validator) proxmox() {
	s := v.s
	if s.Proxmox.Endpoint == "" {
		if len(s.VMs()) > 0 {
			v.reject("proxmox.endpoint", "is missing; set it to the API's URL, such as https://pve.lan:8006")
		}
		return
	}
	s.Proxmox.Endpoint = strings.TrimSuffix(strings.TrimRight(s.Proxmox.Endpoint, "/"), "/api2/json")
	if !strings.Contains(s.Proxmox.Endpoint, "://") {
		if !strings.Contains(s.Proxmox.Endpoint, ":") {
			s.Proxmox.Endpoint += ":8006"
		}
		s.Proxmox.Endpoint = "https://" + s.Proxmox.Endpoint
	}
	if u := v.webURL("proxmox.endpoint", &s.Proxmox.Endpoint); u != nil && u.Scheme != "https" {
		v.errorf("proxmox.endpoint", "%s would send the token in clear; use https", quote(s.Proxmox.Endpoint))
	}
}

func (v *validator) access() {
	s := v.s
	v.proxmox()
	v.match("ssh.user", s.SSH.User, loginPattern, "a Linux account's name")
	v.forward("api", s.API.Forward)
	v.between("api.kubeconfigGeneration", s.API.KubeconfigGeneration, 1, 1_000_000)

	b := &s.SSH.Bastion
	if b.Host == "" {
		if b.HostKey != "" || b.User != "" {
			v.errorf("ssh.bastion.host", "is missing; set it, or remove ssh.bastion")
		}
		return
	}
	b.User = cmp.Or(b.User, s.SSH.User)
	v.forward("ssh.bastion", Forward{Host: b.Host, Port: b.Port})
	v.match("ssh.bastion.user", b.User, loginPattern, "a Linux account's name")
	// This also reads ssh-keyscan's form, taking the leading host name for an option.
	if key, _, _, _, err := ssh.ParseAuthorizedKey([]byte(b.HostKey)); err == nil {
		b.HostKey = strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
	} else {
		v.errorf("ssh.bastion.hostKey", "is missing or not a public key; set it to the line that `ssh-keyscan -t ed25519` prints for the bastion")
	}
}

func (v *validator) forward(key string, f Forward) {
	if f.Host != "" {
		v.match(key+".host", f.Host, hostNamePattern, "a host name or IPv4 address, with no port")
	}
	if f.Port != 0 {
		v.between(key+".port", f.Port, 1, 65535)
	}
}

// parseURL returns nil after reporting a bad URL. It never repeats one that may hold a password.
func (v *validator) parseURL(key, text string, schemes ...string) *url.URL {
	u, err := url.Parse(text)
	if strings.Contains(text, "@") && (err != nil || u.User == nil || strings.Contains(u.User.String(), ":") || u.Scheme != "ssh") {
		v.reject(key, "seems to hold credentials, which would be stored as plain text; remove them from the URL")
		return nil
	}
	if err != nil || !plainURLPattern.MatchString(text) || !slices.Contains(schemes, u.Scheme) || !hostNamePattern.MatchString(u.Hostname()) {
		shown, _, _ := strings.Cut(text, "?")
		v.reject(key, "%s is not a URL that can be used; start it with %s://, with no query, spaces or quotes", quote(shown), strings.Join(schemes, ":// or "))
		return nil
	}
	return u
}

// webURL checks an HTTP URL and drops its trailing slash.
func (v *validator) webURL(key string, text *string) *url.URL {
	*text = strings.TrimRight(*text, "/")
	return v.parseURL(key, *text, "https", "http")
}

// UsesSSH reports whether Flux reaches the repository with a deploy key.
func (g Git) UsesSSH() bool { return strings.HasPrefix(g.URL, "ssh://") }

func (v *validator) git() {
	g := &v.s.Git
	if m := scpPattern.FindStringSubmatch(g.URL); m != nil {
		g.URL = "ssh://" + m[1] + "/" + m[2]
	}
	if u := v.parseURL("git.url", g.URL, "ssh", "https", "http"); u != nil && strings.Trim(u.Path, "/") == "" {
		v.errorf("git.url", "%s names no repository; add its path", quote(g.URL))
	}
	g.Branch = strings.TrimPrefix(g.Branch, "refs/heads/")
	if v.match("git.branch", g.Branch, gitPathPattern, "a branch's name") && strings.Contains(g.Branch, "..") {
		v.errorf("git.branch", "%s is not a branch's name; remove the two dots", quote(g.Branch))
	}
	if g.Directory = strings.Trim(path.Clean(g.Directory), "/"); g.Directory == "." || g.Directory == "" {
		g.Directory = ""
	} else {
		v.match("git.directory", g.Directory, gitPathPattern, "a folder inside the repository")
	}
	v.match("git.username", g.Username, regexp.MustCompile(`^[A-Za-z0-9_.@+-]{1,100}$`), "an account's name")
	g.KnownHosts = yamltext.Plain(g.KnownHosts)
	for line := range strings.Lines(g.KnownHosts) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		if _, _, _, _, _, err := ssh.ParseKnownHosts([]byte(line)); err != nil {
			v.errorf("git.knownHosts", "has a line that is not a host key; set it to what `ssh-keyscan` prints for the git server")
			break
		}
	}
}

func (v *validator) downloads() {
	s := v.s
	if u := v.webURL("image.url", &s.Image.URL); u != nil && !slices.Contains([]string{".qcow2", ".img"}, path.Ext(u.Path)) {
		v.errorf("image.url", "%s cannot be imported with an API token; use an uncompressed .qcow2 or .img image", quote(s.Image.URL))
	}
	if s.Image.ChecksumURL != "" {
		v.webURL("image.checksumUrl", &s.Image.ChecksumURL)
	}
	v.match("image.datastore", s.Image.Datastore, identifierPattern, "a Proxmox storage's name")
	v.checksum("image.checksum", &s.Image.Checksum, imageSumPattern, "a SHA-256 or SHA-512 in hexadecimal")
	if s.Image.Checksum != "" && movingImagePattern.MatchString(s.Image.URL) {
		v.warnf("image.checksum", "will stop matching when the image at %s is next updated, and a later download then fails; "+
			"set image.url to a dated image, or leave the checksum unset", quote(s.Image.URL))
	}
	v.checksum("checksums.k3s", &s.Checksums.K3s, sha256Pattern, "a SHA-256 in hexadecimal")
	v.checksum("checksums.gatewayApi", &s.Checksums.GatewayAPI, sha256Pattern, "a SHA-256 in hexadecimal")
	v.checksum("checksums.flux", &s.Checksums.Flux, sha256Pattern, "a SHA-256 in hexadecimal")

	m := &s.Mirrors
	for _, mirror := range []struct {
		key string
		url *Mirror
	}{{"image", &m.Image}, {"k3s", &m.K3s}, {"manifests", &m.Manifests}, {"charts", &m.Charts}} {
		if *mirror.url != "" {
			v.webURL("mirrors."+mirror.key, (*string)(mirror.url))
		}
	}
	for _, registry := range slices.Sorted(maps.Keys(m.Registries)) {
		if !v.match("mirrors.registries", registry, registryPattern, "a registry's host name, or *") {
			continue
		}
		for i := range m.Registries[registry] {
			v.webURL(fmt.Sprintf("mirrors.registries.%s[%d]", registry, i), &m.Registries[registry][i])
		}
	}
}

func (v *validator) checksum(key string, sum *string, pattern *regexp.Regexp, want string) {
	*sum = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(*sum), "sha256:"), "sha512:")
	if *sum != "" {
		v.match(key, *sum, pattern, want)
	}
}
