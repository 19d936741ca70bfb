//go:build linux

package proxmox

import (
	"errors"
	"slices"
)

// LoseHost destroys a host with its VMs, for good. Requests for it then fail, where those for a deleted VM say that it is gone.
func (c *Cluster) LoseHost(name string) (err error) {
	for _, g := range c.Guests() {
		if g.Config().NodeName == name {
			err = errors.Join(err, c.Remove(g))
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lost = append(c.lost, name)
	c.hosts = slices.DeleteFunc(c.hosts, func(host string) bool { return host == name })
	return err
}
