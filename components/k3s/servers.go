package k3s

import (
	"slices"

	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
)

func (a Args) isDown(m Member) bool { return slices.Contains(a.Down, m.Node.Name) }

// serverOrder puts the servers that are down first. No other may stop until they are back.
func (a Args) serverOrder() []Member {
	order := rolloutOrder(a.History, a.Servers)
	down := slices.DeleteFunc(slices.Clone(order), func(m Member) bool { return !a.isDown(m) })
	return append(down, slices.DeleteFunc(order, a.isDown)...)
}

// rollServers registers every server's rollout, after start, and returns a fingerprint of their runs.
// etcd admits one new member at a time, and survives one restart at a time.
func (k *K3s) rollServers(ctx *pulumi.Context, name string, order []Member, children component.Children, start pulumi.Resource) (none pulumi.StringOutput, err error) {
	rolls, err := k.endOutage(ctx, name, order, children, start)
	if err != nil {
		return none, err
	}
	previous := []pulumi.Resource{start}
	for _, r := range rolls {
		previous = append(previous, r.ready)
	}
	founding := k.args.History.Founding == nil
	var runs pulumi.StringArray
	for i, m := range order {
		if i >= len(rolls) {
			t, after := k.serverRollout(order, i), previous
			if founding { // A new cluster has no quorum to keep, so only the installs take turns.
				t.installAfter, after = previous[0], []pulumi.Resource{start}
			}
			r, err := k.roll(ctx, name, t, children, after...)
			if err != nil {
				return none, err
			}
			rolls, previous = append(rolls, r), []pulumi.Resource{r.ready}
		}
		runs = append(runs, rolls[i].run)
		if i == 0 {
			// From here on a blank server may only join, so nobody else starts before this is stored.
			recorded, err := k.recordFounding(ctx, name, m, children.After(previous...))
			if err != nil {
				return none, err
			}
			previous = []pulumi.Resource{recorded}
		}
	}
	return combine(runs), nil
}

// endOutage rolls the servers that are down together, if none is serving. They are the first of order.
// No server is touched until each has confirmed that it is still down.
func (k *K3s) endOutage(ctx *pulumi.Context, name string, order []Member, children component.Children, start pulumi.Resource) ([]rolled, error) {
	var drains []*remote.Command
	confirmed := children
	for i, m := range order {
		if !k.args.Outage || !k.args.isDown(m) {
			break
		}
		t := k.serverRollout(order, i)
		t.outage, t.drainer = true, m.Node
		drain, err := k.drain(ctx, name, t, children, start)
		if err != nil {
			return nil, err
		}
		drains, confirmed = append(drains, drain), confirmed.Following(drain)
	}
	var rolls []rolled
	for i, drain := range drains {
		t := k.serverRollout(order, i)
		t.outage = true
		r, err := k.bringBack(ctx, name, t, confirmed, drain)
		if err != nil {
			return nil, err
		}
		rolls = append(rolls, r)
	}
	return rolls, nil
}
