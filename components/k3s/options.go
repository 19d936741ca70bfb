package k3s

import "slices"

// Options are further flags of k3s, by name. They must not repeat one that this package sets, unless
// it takes a list: those are added to ours.
type Options map[string][]string

// Login is an account at a container registry.
type Login struct {
	Username string `yaml:"username"`
	Password string `yaml:"password"`
}

// flagValues is written as k3s's own examples are. It reads a few flags early, and those only as single values.
type flagValues []string

// MarshalYAML implements yaml.Marshaler.
func (v flagValues) MarshalYAML() (any, error) {
	if len(v) == 1 {
		return v[0], nil
	}
	return []string(v), nil
}

func (c config) with(options Options) config {
	lists := map[string]*[]string{"kubelet-arg": &c.KubeletArgs, "etcd-arg": &c.EtcdArgs, "tls-san": &c.TLSSAN, "disable": &c.Disable}
	c.Others = map[string]flagValues{}
	for name, values := range options {
		if ours := lists[name]; ours != nil {
			*ours = slices.Concat(*ours, values)
		} else {
			c.Others[name] = values
		}
	}
	return c
}
