// Package k3s stands in for the k3s binary. It reads k3s's own config files and
// runs the real etcd and kube-apiserver as they say.
package k3s

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// Config is k3s's flags by name. As on its command line, any may repeat.
type Config map[string][]string

// LoadConfig reads config.yaml in dir, then config.yaml.d in order, then the
// command line. A later key replaces an earlier one, unless it ends in +.
func LoadConfig(dir string, args []string) (Config, error) {
	c := Config{}
	dropIns, _ := filepath.Glob(filepath.Join(dir, "config.yaml.d", "*.y*ml"))
	for _, path := range append([]string{filepath.Join(dir, "config.yaml")}, dropIns...) {
		text, err := os.ReadFile(path)
		var file map[string]any
		if err = cmp.Or(err, yaml.Unmarshal(text, &file)); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for key, value := range file {
			key, adds := strings.CutSuffix(key, "+")
			if !adds {
				c[key] = nil
			}
			items, isList := value.([]any)
			if !isList {
				items = []any{value}
			}
			for _, item := range items {
				c[key] = append(c[key], fmt.Sprint(item))
			}
		}
	}
	return c, c.addFlags(args)
}

func (c Config) addFlags(args []string) error {
	for i := 0; i < len(args); i++ {
		flag, isFlag := strings.CutPrefix(args[i], "--")
		key, value, joined := strings.Cut(flag, "=")
		switch {
		case !isFlag:
			return fmt.Errorf("unexpected argument %q", args[i])
		case joined:
		case i+1 < len(args) && !strings.HasPrefix(args[i+1], "--"):
			i++
			value = args[i]
		default:
			value = "true"
		}
		c[key] = append(c[key], value)
	}
	return nil
}

func (c Config) text(key string) string {
	if values := c[key]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func (c Config) on(key string) bool { return c.text(key) == "true" }

func (c Config) list(key string) (items []string) {
	for _, value := range c[key] {
		items = append(items, strings.Split(value, ",")...)
	}
	return items
}

// flags returns a key's values, such as etcd-arg's, as another program's flags.
func (c Config) flags(key string) (flags []string) {
	for _, value := range c[key] {
		flags = append(flags, "--"+strings.TrimPrefix(value, "--"))
	}
	return flags
}

func (c Config) serverHost() string {
	return strings.TrimSuffix(strings.TrimPrefix(c.text("server"), "https://"), ":6443")
}

// playable refuses the forms of configuration that coldstart never writes, and that the stand-in does not know.
func (c Config) playable() error {
	for _, key := range []string{"token", "node-name", "node-ip"} {
		if c.text(key) == "" {
			return fmt.Errorf("the lab's k3s needs %s in its configuration", key)
		}
	}
	for _, key := range []string{"token-file", "agent-token-file", "node-label", "etcd-snapshot-dir"} {
		if c[key] != nil {
			return fmt.Errorf("the lab's k3s does not know %s", key)
		}
	}
	if server := c.text("server"); server != "" && server != "https://"+c.serverHost()+":6443" {
		return fmt.Errorf("failed to get CA certs: no k3s server listens at %q, which is not https://HOST:6443", server)
	}
	if strings.Contains(c.text("token")+c.text("agent-token"), "::") {
		return errors.New("the lab's k3s does not know tokens of the form K10HASH::USER:PASSWORD")
	}
	return nil
}

// checkAddress refuses a node-ip that is not this machine's.
func (c Config) checkAddress() error {
	addresses, err := net.InterfaceAddrs()
	if slices.ContainsFunc(addresses, func(a net.Addr) bool { return strings.HasPrefix(a.String(), c.text("node-ip")+"/") }) {
		return nil
	}
	return cmp.Or(err, fmt.Errorf("node IP %q not found in the host's network interfaces", c.text("node-ip")))
}

// critical returns the settings on which all servers must agree.
func (c Config) critical() map[string]string {
	values := map[string]string{"disable servicelb": fmt.Sprint(slices.Contains(c.list("disable"), "servicelb"))}
	for key, fallback := range map[string]string{
		"cluster-cidr": "10.42.0.0/16", "service-cidr": "10.43.0.0/16", "cluster-dns": "", "cluster-domain": "cluster.local",
		"disable-cloud-controller": "false", "disable-helm-controller": "false", "disable-network-policy": "false",
		"disable-kube-proxy": "false", "egress-selector-mode": "agent", "embedded-registry": "false", "flannel-backend": "vxlan",
		"flannel-external-ip": "false", "flannel-ipv6-masq": "false", "secrets-encryption": "false", "secrets-encryption-provider": "aescbc",
		"agent-token": c.text("token"),
	} {
		values[key] = cmp.Or(c.text(key), fallback)
	}
	return values
}

// mismatch names the critical settings that differ from the cluster's.
func (c Config) mismatch(cluster map[string]string) error {
	own := c.critical()
	maps.DeleteFunc(own, func(key, value string) bool { return cluster[key] == value })
	if keys := slices.Sorted(maps.Keys(own)); len(keys) > 0 {
		return fmt.Errorf("critical configuration value mismatch between servers: %s", strings.Join(keys, ", "))
	}
	return nil
}

// start is what a server does about etcd when it starts.
type start int

const (
	resume start = iota
	join
	found
)

// startMode follows k3s: existing data wins over the config, and server over cluster-init.
func (c Config) startMode(hasData bool) (start, error) {
	switch {
	case hasData:
		return resume, nil
	case c.text("server") != "":
		return join, nil
	case c.on("cluster-init"):
		return found, nil
	}
	return 0, errors.New("neither cluster-init nor server is set: k3s would run alone on SQLite, which the lab does not")
}
