package settings

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/mod/semver"

	"coldstart/internal/yamltext"
)

// K3s is the owner's part of k3s's config.yaml.
type K3s struct {
	ServerConfig  K3sOptions `key:"serverConfig" doc:"k3s's own keys for the servers, such as kube-apiserver-arg. A change restarts k3s on them, one at a time."`
	NodeConfig    K3sOptions `key:"nodeConfig" doc:"k3s's own keys for servers and workers, such as kubelet-arg. A change restarts k3s on every node, one at a time."`
	AllowUntested bool       `key:"allowUntested" doc:"Install a minor version of k3s that versions.cilium is not tested with. Once a node runs it, this is not needed."`
}

// K3sOptions are k3s's flags by name. As on its command line, one that takes a list has several values.
type K3sOptions map[string][]string

// ForServers is NodeConfig with ServerConfig's lists added to it, and its other values put over it.
func (k K3s) ForServers() K3sOptions {
	all := K3sOptions{}
	maps.Copy(all, k.NodeConfig)
	for name, values := range k.ServerConfig {
		if flag, known := k3sFlags[name]; !known || flag.kind == k3sList {
			values = slices.Concat(all[name], values)
		}
		all[name] = values
	}
	return all
}

var k3sFlagPattern = regexp.MustCompile(`^[a-z][a-z0-9-]{0,62}$`)

func (v *validator) k3sOptions() {
	k := &v.s.K3s
	k.NodeConfig, k.ServerConfig = v.k3sConfig("k3s.nodeConfig", k.NodeConfig, false), v.k3sConfig("k3s.serverConfig", k.ServerConfig, true)
}

// k3sConfig returns the options by their plain names. It repeats no refused value, which may be a token.
func (v *validator) k3sConfig(path string, given K3sOptions, servers bool) K3sOptions {
	options := K3sOptions{}
	for _, written := range slices.Sorted(maps.Keys(given)) {
		key, values := yamltext.Join(path, written), given[written]
		name := strings.TrimPrefix(strings.TrimSuffix(written, "+"), "--")
		flag, known := k3sFlags[name]
		switch {
		case flag.refusal != "":
			v.Errorf(key, "%s", flag.refusal)
		case !known && !v.laterK3sFlag(key, name):
		case flag.serverOnly && !servers:
			v.Errorf(key, "is an option of servers alone; move it to k3s.serverConfig")
		case options[name] != nil:
			v.Errorf(key, "is given twice; keep one")
		case len(values) == 0 && flag.kind == k3sList:
		case len(values) == 0 || slices.Contains(values, ""):
			v.Errorf(key, "has an empty value; give it one, or remove it")
		case strings.ContainsFunc(strings.Join(values, ""), unicode.IsControl):
			v.Errorf(key, "has a value of several lines; write each on one line, and several as a list")
		case known && flag.kind != k3sList && len(values) > 1:
			v.Errorf(key, "takes one value; remove the others")
		case flag.kind == k3sSwitch:
			on, isSwitch := yamltext.Switches[strings.ToLower(values[0])]
			if options[name] = []string{strconv.FormatBool(on)}; !isSwitch {
				v.Errorf(key, "%s is not a switch; write true or false", quote(values[0]))
			}
		default:
			options[name] = values
			for i, value := range values {
				v.k3sItem(yamltext.Item(key, i), name, value)
			}
		}
	}
	return options
}

// laterK3sFlag admits an unknown flag for a k3s that is newer than the list. k3s itself only logs one that it does not have.
func (v *validator) laterK3sFlag(key, name string) bool {
	advice := yamltext.Suggest(name, slices.Sorted(maps.Keys(k3sFlags)),
		"see `k3s server --help`. A flag of the kubelet or the API server goes under kubelet-arg or kube-apiserver-arg")
	if semver.Compare(semver.MajorMinor(v.s.Versions.K3s), k3sFlagsMinor) <= 0 || !k3sFlagPattern.MatchString(name) {
		v.Errorf(key, "is not an option of k3s; %s", advice)
		return false
	}
	v.Warnf(key, "is passed on unchecked, since k3s %s has no such option; %s", k3sFlagsMinor, advice)
	return true
}

var componentFlagPattern = regexp.MustCompile(`^(?:--)?([A-Za-z0-9][\w.-]*?)[+-]?(?:=|$)`)

// k3sItem checks one item of a list.
func (v *validator) k3sItem(key, list, item string) {
	if list == "disable" {
		for part := range strings.SplitSeq(item, ",") {
			if !slices.Contains([]string{"metrics-server", "runtimes", "local-storage", "servicelb", "traefik"}, strings.TrimSpace(part)) {
				v.Errorf(key, "%s cannot be disabled; remove it. Of k3s's own parts, the cluster can do without metrics-server and runtimes", quote(part))
			}
		}
	}
	if !strings.HasSuffix(list, "-arg") {
		return
	}
	m := componentFlagPattern.FindStringSubmatch(item)
	if m == nil {
		v.Errorf(key, "is not a flag; write it as name=value, with no space around the =")
	} else if refusal := k3sFlags[list].refusedItems[strings.ReplaceAll(m[1], "_", "-")]; refusal != "" {
		v.Errorf(key, "%s %s", m[1], refusal)
	}
}
