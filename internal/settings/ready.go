package settings

import (
	"fmt"
	"reflect"
	"regexp"

	"golang.org/x/crypto/ssh"

	"coldstart/internal/yamltext"
)

var (
	proxmoxTokenPattern = regexp.MustCompile(`^[^\s"\\@!=]+(@[^\s"\\@!=]+)+![A-Za-z0-9_.-]+=[^\s"\\]+$`)
	ageIdentityPattern  = regexp.MustCompile(`(?m)^AGE-SECRET-KEY-[0-9A-Z-]+$`)
	// Names that RFC 2606 reserves for examples, anywhere in a value.
	placeholderPattern = regexp.MustCompile(`(?i)(^|[^a-z0-9-])example\.(com|org|net)($|[^a-z0-9.-])`)
)

// secrets checks the form of those that can be read, without repeating them.
func (v *validator) secrets() {
	s := v.s
	if token := s.ProxmoxToken.Reveal(); token != "" && !proxmoxTokenPattern.MatchString(token) {
		v.errorf("proxmoxToken", "is not a Proxmox API token; set it again in the form user@realm!name=uuid")
	}
	if key := s.AgeKey.Reveal(); key != "" && !ageIdentityPattern.MatchString(key) {
		v.errorf("ageKey", "is not an age identity; set it to the line that starts with AGE-SECRET-KEY-")
	}
	v.privateKey("sshPrivateKey", s.SSHPrivateKey)
	v.privateKey("bastionPrivateKey", s.BastionPrivateKey)
	v.privateKey("gitPrivateKey", s.GitPrivateKey)
}

func (v *validator) privateKey(key string, secret Secret) {
	if secret.Reveal() == "" {
		return
	}
	if _, err := ssh.ParsePrivateKey([]byte(secret.Reveal())); err != nil {
		v.errorf(key, "is not an SSH private key without a passphrase; make one with `ssh-keygen -t ed25519 -N ''` and "+
			"set it with `pulumi config set --secret %s < FILE`", key)
	}
}

// Placeholders lists what a preview can do without but a real up cannot:
// example names that were left in, and secrets that were never set.
func (s *Settings) Placeholders() Problems {
	r := newReport()
	findPlaceholders(r, "", reflect.ValueOf(*s))
	need := func(key string, secret Secret, needed bool) {
		if needed && !secret.IsSet() {
			r.errorf(key, "is not set; run `pulumi config set --secret %s`", key)
		}
	}
	need("proxmoxToken", s.ProxmoxToken, len(s.VMs()) > 0)
	need("sshPrivateKey", s.SSHPrivateKey, true)
	need("gitPrivateKey", s.GitPrivateKey, s.Git.UsesSSH())
	need("etcdS3AccessKey", s.EtcdS3AccessKey, s.Etcd.S3.Bucket != "")
	need("etcdS3SecretKey", s.EtcdS3SecretKey, s.Etcd.S3.Bucket != "")
	if !s.AgeKey.IsSet() {
		r.errorf("ageKey", "is not set; `coldstart secrets --stack %s` creates it", s.Stack)
	}
	if s.Git.UsesSSH() && s.Git.KnownHosts == "" {
		r.errorf("git.knownHosts", "is not set; set it to what `ssh-keyscan` prints for the git server")
	}
	return *r.Problems
}

func findPlaceholders(r *report, path string, v reflect.Value) {
	switch {
	case yamltext.IsSection(v.Type()):
		if enabled := v.FieldByName("Enabled"); enabled.IsValid() && !enabled.Bool() {
			return
		}
		for _, f := range yamltext.Fields(v.Type()) {
			findPlaceholders(r, yamltext.Join(path, f.Tag.Get("key")), v.FieldByIndex(f.Index))
		}
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			findPlaceholders(r, fmt.Sprintf("%s[%d]", path, i), v.Index(i))
		}
	case v.Kind() == reflect.String && placeholderPattern.MatchString(v.String()):
		r.errorf(path, "%s is a placeholder; put your own value there", quote(v.String()))
	}
}
