package stacks

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/proxmox"
	"coldstart/components/state"
	"coldstart/internal/check"
	"coldstart/internal/livecheck"
	"coldstart/internal/preflight"
	"coldstart/internal/secrets/needs"
	"coldstart/stacks/settings"
	"coldstart/stacks/tiers"
)

// ciliumValuesFile is read by both the bootstrap release and Flux's HelmRelease.
const ciliumValuesFile = "gitops/cilium/values.yaml"

func refused(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("refused, and nothing was changed:\n%w", err)
}

// live is true in an update that can reach real machines.
func (d *deployment) live() bool { return !d.ctx.DryRun() && !d.ctx.RunningWithMocks() }

func (d *deployment) checkManifests() error {
	if d.live() {
		if err := errors.Join(d.s.Placeholders().Err(), needs.Check(d.projectDir, d.s)); err != nil {
			return refused(err)
		}
	}
	findings, err := check.Stack(d.projectDir, d.s)
	if err != nil {
		return err
	}
	if err := findings.Err(); err != nil {
		return refused(err)
	}
	for _, f := range findings {
		if err := d.ctx.Log.Warn(f.String(), nil); err != nil {
			return err
		}
	}

	text, err := os.ReadFile(filepath.Join(d.projectDir, ciliumValuesFile))
	if err != nil {
		return err
	}
	vars := tiers.Vars(d.s)
	values, err := envsubst.Eval(string(text), func(name string) (string, bool) {
		value, defined := vars[name]
		return value, defined
	})
	if err != nil {
		return refused(fmt.Errorf("%s: %w", ciliumValuesFile, err))
	}
	d.ciliumValues = []byte(values)
	return nil
}

func (d *deployment) judgeEdit() (err error) {
	if d.past, err = state.Read(d.ctx, d.name+"/"); err != nil {
		return err
	}
	if d.memory, err = preflight.Recall(d.past, d.name); err != nil {
		return err
	}
	if err := d.admitRestore(); err != nil {
		return err
	}
	d.plan, err = preflight.Judge(d.s, d.memory)
	return refused(err)
}

// runPreflight looks at what is running, then registers the mark that every machine depends on.
func (d *deployment) runPreflight() error {
	checkout, err := livecheck.Checkout(d.projectDir)
	if err != nil {
		return err
	}
	d.content = checkout.Digest()
	token := d.s.ProxmoxToken
	if !token.IsSet() { // the plugin wants one of the right form, even for a preview
		token = settings.NewSecret("unset@pve!unset=00000000-0000-0000-0000-000000000000")
	}
	d.proxmox, err = proxmox.NewProvider(d.ctx, d.name+"/proxmox", proxmox.ProviderArgs{
		Endpoint: d.s.Proxmox.Endpoint, APIToken: d.secret(token), Insecure: d.s.Proxmox.Insecure,
	})
	if err != nil {
		return err
	}
	if d.live() {
		if err := errors.Join(d.requireVacancy(), d.requirePushed(checkout), d.findImageChecksum()); err != nil {
			return refused(err)
		}
	}

	mark := &pulumi.ResourceState{}
	if err := d.ctx.RegisterComponentResource("coldstart:index:Preflight", d.name, mark); err != nil {
		return err
	}
	if d.preflight, err = state.Remember(d.ctx, d.name+"/preflight", "passed", pulumi.Parent(mark)); err != nil {
		return err
	}
	return d.ctx.RegisterResourceOutputs(mark, pulumi.Map{})
}

func (d *deployment) requireVacancy() error {
	answering, err := livecheck.Answering(d.ctx.Context(), d.s, d.plan.Claims(d.s, d.memory))
	if err != nil {
		return err
	}
	var guests []proxmox.Guest
	nodes := d.plan.NewIDs(d.memory)
	if len(nodes) > 0 {
		if guests, err = d.proxmox.Guests(d.ctx); err != nil {
			err = fmt.Errorf("proxmox.endpoint: cannot list the VMs at %s; check it, proxmox.insecure and proxmoxToken: %w", d.s.Proxmox.Endpoint, err)
		}
	}
	return errors.Join(preflight.Occupied(answering, nodes, guests), err)
}

// requirePushed refuses to declare tiers and variables for manifests that Flux would not see.
func (d *deployment) requirePushed(checkout livecheck.Tree) error {
	if d.s.Git.AllowDrift || d.recovering { // the git server may be part of the disaster
		return nil
	}
	branch, err := livecheck.Branch(d.ctx.Context(), d.s)
	if err != nil {
		return err
	}
	differing := checkout.Differences(branch)
	if len(differing) == 0 {
		return nil
	}
	return settings.Problem{Key: "git.branch", Message: fmt.Sprintf(
		"gitops/ here differs from %s, which Flux follows, in %d files (%q). Push or pull first, or set git.allowDrift to true",
		d.s.Git.Branch, len(differing), strings.Join(differing[:min(len(differing), 5)], ", "))}
}

func (d *deployment) findImageChecksum() (err error) {
	if d.s.Image.Checksum == "" && slices.ContainsFunc(d.plan.Nodes, func(n preflight.Node) bool { return !d.past.Has(d.imageName(n.Host)) }) {
		d.imageChecksum, err = livecheck.ImageChecksum(d.ctx.Context(), d.s)
	}
	return err
}
