// Package kubevip floats the Kubernetes API's address over the servers.
package kubevip

import (
	"cmp"
	"embed"
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/component"
	"coldstart/components/node"
	"coldstart/components/record"
	"coldstart/components/shell"
	"coldstart/components/step"
)

//go:embed *.sh manifest.yaml.tmpl
var embedded embed.FS

var file = shell.Files(embedded)

// APIPort is the Kubernetes API's port, on every server and on the VIP.
const APIPort = 6443

// URL is the API's URL at a VIP that may not answer yet.
func URL(vip netip.Addr) string { return "https://" + netip.AddrPortFrom(vip, APIPort).String() }

// Endpoint is the API's address for every client but a joining server. Only
// NewKubeVip makes one, so a server's own address cannot be passed for it.
type Endpoint struct {
	vip   netip.Addr
	probe pulumi.Resource
}

// Host is the VIP.
func (e Endpoint) Host() string { return e.vip.String() }

// URL is the API's URL.
func (e Endpoint) URL() string { return URL(e.vip) }

// Answers is done when the API has been seen to answer on the VIP. Depend on it before dialling.
func (e Endpoint) Answers() pulumi.Resource { return e.probe }

// Args describe the floating address. Zero durations take defaults.
type Args struct {
	Servers []*node.Node
	// ControlHost is the server from which the VIP is probed. It defaults to the first.
	ControlHost *node.Node
	VIP         netip.Addr
	Version     string
	// Interface overrides the one that holds each server's address.
	Interface                                 string
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
	// Timeout bounds the wait for the VIP.
	Timeout time.Duration
	// Recheck repeats the wait when it changes. Restarting a server can drop the VIP for a while.
	Recheck pulumi.StringInput
	// Past is what state.Read returned. Without it, a step that runs again is shown as a replacement.
	Past record.Snapshot
}

// KubeVip is kube-vip on every server.
type KubeVip struct {
	pulumi.ResourceState
	component.Parts

	Endpoint Endpoint
}

// NewKubeVip places kube-vip's manifest on each server, where k3s applies it,
// and waits for its pods and the VIP. It needs a running k3s, but neither a CNI nor kube-proxy.
func NewKubeVip(ctx *pulumi.Context, name string, args Args, opts ...pulumi.ResourceOption) (*KubeVip, error) {
	if len(args.Servers) == 0 || slices.Contains(args.Servers, nil) || !args.VIP.IsValid() || args.Version == "" {
		return nil, errors.New(name + ": kube-vip needs servers, a VIP and a version")
	}
	unmarked, errUnmarked := args.manifest("")
	digest := pulumi.String(component.Digest(unmarked))
	manifest, err := args.manifest(string(digest))
	if err := cmp.Or(errUnmarked, err); err != nil {
		return nil, err
	}
	k := &KubeVip{}
	children := component.New(ctx, "KubeVip", name, k, opts)
	var placed []pulumi.Resource
	var runs pulumi.StringArray
	for _, server := range args.Servers {
		// Nothing syncs the folder, and a server applies its own copy at every start.
		place := children.Run(name+"/"+server.Name+"/kube-vip", server.SSH, step.Step{
			Script:   file("place.sh"),
			Vars:     step.Values{"MANIFEST": pulumi.String(manifest), "ADDRESS": pulumi.String(server.Address.String()), "DETECT": pulumi.String(detect)},
			Triggers: step.Values{"manifest": digest, "generation": step.Number(server.Generation)},
		}, server)
		placed, runs = append(placed, place), append(runs, place.Stdout)
	}

	recheck := cmp.Or[pulumi.StringInput](args.Recheck, pulumi.String(""))
	// From a server: the operator's machine may have no route to the VIP.
	probe := children.Run(name+"/vip-answers", cmp.Or(args.ControlHost, args.Servers[0]).SSH, step.Step{
		Script: file("probe.sh"),
		Vars: step.Values{
			"VIP": pulumi.String(args.VIP.String()), "URL": pulumi.String(URL(args.VIP)), "DIGEST": digest,
			"INTERFACE": pulumi.String(args.Interface), "TIMEOUT": step.Seconds(cmp.Or(args.Timeout, 300*time.Second)),
		},
		// A failed wait leaves its old triggers in state, so it follows the runs too. Undoing a bad edit is then waited for.
		Triggers: step.Values{"manifest": digest, "placed": component.Combine(runs), "servers": recheck},
		Query:    true, Past: args.Past,
	}, placed...)
	k.Endpoint = Endpoint{vip: args.VIP, probe: probe}
	return k, children.Finish(pulumi.Map{"endpoint": pulumi.String(k.Endpoint.URL())})
}

// Every value goes through quote, so that it stays one YAML string.
var manifestTemplate = template.Must(template.New("kube-vip").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(file("manifest.yaml.tmpl")))

// detect stands for the interface until place.sh has found it.
const detect = "@INTERFACE@"

// manifest is marked with digest, which is that of the manifest with no mark.
func (a Args) manifest(digest string) (string, error) {
	seconds := func(d, otherwise time.Duration) string { return strconv.Itoa(int(cmp.Or(d, otherwise).Seconds())) }
	var b strings.Builder
	err := manifestTemplate.Execute(&b, struct{ Image, VIP, Port, Interface, Lease, Renew, Retry, Digest string }{
		Image:     "ghcr.io/kube-vip/kube-vip:" + a.Version,
		VIP:       a.VIP.String(),
		Port:      strconv.Itoa(APIPort),
		Interface: cmp.Or(a.Interface, detect),
		Lease:     seconds(a.LeaseDuration, 15*time.Second),
		Renew:     seconds(a.RenewDeadline, 10*time.Second),
		Retry:     seconds(a.RetryPeriod, time.Second),
		Digest:    digest,
	})
	return b.String(), err
}
