//go:build linux

package harness

import (
	"context"
	"fmt"
	"maps"
	"net/netip"

	"coldstart/internal/settings"
	"coldstart/lab/internal/cilium"
	"coldstart/lab/internal/network"
)

// ciliumSource names Cilium's module among a lab's inputs.
const ciliumSource = "cilium"

// prepareCilium adds what real Cilium needs to the options.
func (h *Host) prepareCilium(ctx context.Context, o *Options) error {
	if err := h.box.Require(ctx, cilium.Packages); err != nil {
		return err
	}
	source, err := h.box.Source(ctx, "cilium", "github.com/cilium/cilium")
	inputs := map[string]string{ciliumSource: source}
	maps.Copy(inputs, o.Inputs)
	o.Inputs, o.Tools = inputs, append([]string{cilium.Agent, cilium.Operator, cilium.Plugin}, o.Tools...)
	return err
}

func (l *Lab) checkCiliumVersion() error {
	if pinned, built := l.Settings.Versions.Cilium, settings.DefaultVersions().Cilium; l.RealCilium && pinned != built {
		return fmt.Errorf("versions.cilium is %s, and the lab's real Cilium is %s; add --set versions.cilium=%[2]s", pinned, built)
	}
	return nil
}

// Router is the network namespace of the nodes' gateway, which also has the addresses of the outside.
func (l *Lab) Router() *network.Namespace { return l.lan.Router }

// Neighbour plugs a bare network namespace into the nodes' subnet.
func (l *Lab) Neighbour(address netip.Addr) (*network.Port, error) {
	return l.lan.Plug(netip.PrefixFrom(address, l.Settings.Network.CIDR.Bits()), l.Settings.Network.Gateway)
}
