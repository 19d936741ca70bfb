package stacks

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/fluxcd/pkg/envsubst"

	"coldstart/internal/catalog"
	"coldstart/internal/check"
	"coldstart/internal/finding"
	"coldstart/internal/observe"
	"coldstart/internal/plan"
	"coldstart/internal/render"
	"coldstart/internal/secrets/needs"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

// ciliumValuesFile is read by both the first install and Flux's HelmRelease.
const ciliumValuesFile = "gitops/cilium/values.yaml"

// manifests is the checkout's gitops/, as one stack sees it.
type manifests struct {
	checkout     observe.Tree
	findings     finding.List
	overrides    render.Overrides
	ciliumValues string
	// checkSecrets needs the stack's secrets, which a preview may lack.
	checkSecrets func() error
}

func readManifests(dir string, s *settings.Settings) (m *manifests, err error) {
	m = &manifests{checkSecrets: func() error {
		secrets, err := catalog.Secrets(dir, s)
		return cmp.Or(err, needs.Check(dir, s, secrets))
	}}
	if m.findings, err = check.Stack(dir, s); err != nil {
		return nil, err
	}
	if m.overrides, err = render.ReadOverrides(dir, s); err != nil {
		return nil, plan.Refused(cmp.Or(m.findings.Err(), err))
	}
	if m.checkout, err = observe.Checkout(dir); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(filepath.Join(dir, ciliumValuesFile))
	if err != nil {
		return nil, plan.Refused(errors.Join(m.findings.Err(), err))
	}
	vars := tiers.Vars(s)
	m.ciliumValues, err = envsubst.Eval(string(text), func(name string) (string, bool) {
		value, defined := vars[name]
		return value, defined
	})
	if err == nil {
		m.ciliumValues, err = m.overrides.OverCilium(m.ciliumValues)
	}
	if err != nil {
		return nil, plan.Refused(errors.Join(m.findings.Err(), fmt.Errorf("%s: %w", ciliumValuesFile, err)))
	}
	return m, nil
}

// verdict refuses faulty manifests. An update that works on the nodes of a running
// cluster may be urgent, so there missing secrets and faults in the owner's apps and tiers are warnings.
// Whether the stack fits is decided before a cluster is built: any later update may be a repair.
func (m *manifests) verdict(withSecrets, built, nodeWork bool) (warnings []string, err error) {
	var binding finding.List
	for _, f := range m.findings {
		warnings = append(warnings, f.String())
		ofApp := strings.HasPrefix(f.File, "gitops/apps/") || strings.HasPrefix(f.Tier, "apps-") || strings.HasPrefix(f.File, settings.SiteFolder+"/")
		switch {
		case built && (f.Rule == finding.Capacity || f.Rule == finding.UnworkableSetting):
		case nodeWork && (ofApp || f.Rule == finding.Taints):
		default:
			binding = append(binding, f)
		}
	}
	if withSecrets {
		if err = m.checkSecrets(); err != nil && nodeWork {
			warnings, err = append(warnings, err.Error()), nil
		}
	}
	return warnings, errors.Join(err, binding.Err())
}
