package check

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"coldstart/components/fluxspec"
	"coldstart/internal/catalog"
	"coldstart/internal/check/build"
	"coldstart/internal/check/fit"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/overrides"
	"coldstart/internal/check/rules"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
	"coldstart/internal/secrets/needs"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

const (
	// graphFile is where the findings about a tier's own declaration point.
	graphFile    = "internal/tiers/graph.go"
	ciliumValues = "gitops/cilium/values.yaml"
	secretsDir   = "gitops/secrets/"
)

// StackFile loads a stack's file and checks it, with its problems as findings.
func StackFile(projectDir, stack string) (Findings, error) {
	s, problems := settings.LoadFile(projectDir, stack)
	findings := settingFindings(stack, problems)
	if s == nil {
		return findings.Sorted(), nil
	}
	proof, err := Stack(projectDir, s)
	return append(findings, proof...).Sorted(), err
}

// settingFindings are about the stack's file, unless a problem names another.
func settingFindings(stack string, problems settings.Problems) (findings Findings) {
	for _, p := range problems {
		severity := finding.Error
		if p.Warning {
			severity = finding.Warning
		}
		findings = append(findings, finding.Finding{
			Rule: finding.Settings, Severity: severity, Object: p.Key, File: cmp.Or(p.File, settings.FileName(stack)), Line: p.Line, Message: p.Text(),
		})
	}
	return findings
}

// Stack checks one of the project's stacks. Findings that its check.ignore
// overrides come back as warnings. The error is for a check that could not run at all.
func Stack(projectDir string, s *settings.Settings) (Findings, error) {
	set, problems, err := readSite(projectDir, s)
	// Whatever else was found would be about a graph or values that the owner does not mean.
	if err != nil || problems.Err() != nil {
		return settingFindings(s.Stack, problems).Sorted(), err
	}
	t, err := buildTiers(projectDir, s, set, everyTier)
	if err != nil {
		return nil, err
	}
	secrets, catalogErr := catalog.Secrets(projectDir, s)
	findings := slices.Concat(
		promiseSecrets(t, secrets, s),
		settingFindings(s.Stack, problems),
		rules.Stack(t, site(t, s, set)),
		foreignSecrets(t, s),
		catalogFindings(projectDir, s),
		damagedSecrets(projectDir, s),
		collisions(projectDir, s, t),
		fit.Check(t, s),
	)
	// A catalog that cannot be read says so itself, and cannot say which Secrets its apps will have.
	findings = slices.DeleteFunc(findings, func(f finding.Finding) bool {
		return catalogErr != nil && f.Rule == finding.SecretOrder && strings.HasPrefix(f.File, "gitops/apps/")
	})
	return override(locate(t.Repo, findings), s).Sorted(), nil
}

// StackTree builds a stack's tiers on top of what the program installs before Flux.
func StackTree(projectDir string, s *settings.Settings) (*tree.Tree, error) {
	return someTiers(projectDir, s, everyTier)
}

func everyTier(string) bool { return true }

func someTiers(projectDir string, s *settings.Settings, wanted func(tier string) bool) (*tree.Tree, error) {
	set, err := Overrides(projectDir, s)
	if err != nil {
		return nil, err
	}
	return buildTiers(projectDir, s, set, wanted)
}

func buildTiers(projectDir string, s *settings.Settings, set overrides.Set, wanted func(tier string) bool) (*tree.Tree, error) {
	repo, known, err := open(projectDir)
	if err != nil {
		return nil, err
	}
	inFlux := func(kind, name string) tree.Ref {
		return tree.Ref{Kind: kind, Namespace: fluxspec.Namespace, Name: name}
	}
	before := &known.Before
	before.Complete = true
	before.Kinds = append(before.Kinds, "gateway.networking.k8s.io", "cilium.io", "k3s.cattle.io", "helm.cattle.io")
	before.Objects = append(before.Objects, inFlux("Secret", fluxspec.GitSecretName), inFlux("Secret", fluxspec.AgeSecretName))
	if before.Variables == nil {
		before.Variables = map[knowledge.Ref]map[string]string{}
	}
	before.Variables[inFlux("ConfigMap", fluxspec.VarsName)] = tiers.Vars(s)

	var kustomizations []*build.Object
	for _, tier := range tiers.Graph(s) {
		if !wanted(tier.Name) {
			continue
		}
		declaredIn := graphFile
		if tier.Own {
			declaredIn = settings.FileName(s.Stack)
		}
		tier.Patches = slices.Concat(tier.Patches, set.Patches[tier.Name])
		// The project is the root here, wherever it sits in its repository.
		data, err := json.Marshal(tier.Spec(""))
		if err != nil {
			return nil, err
		}
		spec, err := build.ParseFields(data)
		if err != nil {
			return nil, err
		}
		kustomizations = append(kustomizations, build.NewObject(build.Fields{
			"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
			"metadata": map[string]any{"name": tier.Name, "namespace": fluxspec.Namespace},
			"spec":     map[string]any(spec),
		}, declaredIn))
	}
	t, err := withInventory(repo, known, s.Stack, func() *tree.Tree { return tree.Load(repo, known, kustomizations) })
	if err != nil {
		return nil, err
	}
	for _, tier := range t.Tiers {
		if lacksSecrets(t, tier) {
			tier.Failure = nil
		}
	}
	return t, nil
}

// lacksSecrets reports whether tier is one whose folder `coldstart secrets init` has yet to write.
func lacksSecrets(t *tree.Tree, tier *tree.Tier) bool {
	dir := path.Clean(tier.Spec.Path)
	return strings.HasPrefix(dir, secretsDir) && !t.Repo.IsDir(dir)
}

// promiseSecrets adds the Secrets that the stack will have, so that it can be checked before they are made.
func promiseSecrets(t *tree.Tree, secrets []needs.Secret, s *settings.Settings) (findings Findings) {
	for _, tier := range t.Tiers {
		dir := path.Clean(tier.Spec.Path)
		if !strings.HasPrefix(dir, secretsDir) {
			continue
		}
		if lacksSecrets(t, tier) && len(findings) == 0 {
			findings = append(findings, finding.Finding{
				Rule: finding.SecretOrder, Severity: finding.Warning, Tier: tier.Name(), File: dir,
				Message: fmt.Sprintf("tier %q has no folder yet; run `coldstart secrets init --stack %s` before the first up", tier.Name(), s.Stack),
			})
		}
		for _, secret := range secrets {
			if secret.App == (dir != secretsDir+s.Stack) {
				t.Promise(tier, build.NewObject(build.Fields{
					"apiVersion": "v1", "kind": "Secret",
					"metadata": map[string]any{"name": secret.Name, "namespace": secret.Namespace},
				}, dir))
			}
		}
	}
	return findings
}

func damagedSecrets(projectDir string, s *settings.Settings) (findings Findings) {
	for _, file := range needs.Damaged(projectDir, s.Stack) {
		findings = append(findings, finding.Finding{
			Rule: finding.SecretOrder, Severity: finding.Error, File: file,
			Message: path.Base(file) + " is empty, cut short or not encrypted, so Flux would fail or delete its Secret; restore it from git",
		})
	}
	return findings
}

func site(t *tree.Tree, s *settings.Settings, set overrides.Set) rules.Site {
	n := s.Network
	taken := []rules.Address{{Key: "network.vip", Addr: n.VIP}, {Key: "network.gateway", Addr: n.Gateway}}
	for i, node := range s.Nodes() {
		taken = append(taken, rules.Address{Key: nodeKey(s, i) + ".address", Addr: node.Address})
	}
	for _, resolver := range n.DNS {
		taken = append(taken, rules.Address{Key: "network.dns", Addr: resolver, MayBeService: true})
	}
	return rules.Site{
		Cilium: bootstrapCilium(t, s, set), Subnet: n.CIDR, Services: n.ServiceCIDR, Taken: taken, Nodes: len(s.Nodes()),
		ProductionACME: s.Platform.Issuer == settings.IssuerProduction,
	}
}

func bootstrapCilium(t *tree.Tree, s *settings.Settings, set overrides.Set) rules.Bootstrap {
	b := rules.Bootstrap{Tier: "cilium", Name: "cilium", Namespace: "kube-system", Version: s.Versions.Cilium, APIHost: s.Network.VIP.String()}
	// The cilium tier reads the same file, and reports whatever is wrong with it.
	if data, err := t.Repo.ReadFile(ciliumValues); err == nil {
		text, _, err := build.Expand(string(data), tiers.Vars(s))
		if err == nil {
			text, err = set.OverCilium(text)
		}
		if err == nil {
			b.Values, _ = build.ParseFields([]byte(text))
		}
	}
	return b
}

func catalogFindings(projectDir string, s *settings.Settings) (findings Findings) {
	mistakes, stale := catalog.Check(projectDir, s)
	for rule, problems := range map[finding.Rule]catalog.Problems{finding.AppDefinition: mistakes, finding.StaleApps: stale} {
		for _, p := range problems {
			severity := finding.Error
			if p.Warning {
				severity = finding.Warning
			}
			findings = append(findings, finding.Finding{Rule: rule, Severity: severity, File: p.File, Line: p.Line, Message: p.Text()})
		}
	}
	return findings
}

// override applies check.ignore. An overridden error stays in sight, and so does an entry that no longer matches.
func override(findings Findings, s *settings.Settings) Findings {
	used := make([]bool, len(s.Check.Ignore))
	var kept Findings
	for _, f := range findings {
		overridden := false
		for i, entry := range s.Check.Ignore {
			if entry.Rule == string(f.Rule) && (entry.Tier == "" || entry.Tier == f.Tier) && (entry.Object == "" || entry.Object == f.Object) {
				used[i], overridden = true, true
			}
		}
		if overridden && f.Severity != finding.Error {
			continue
		}
		if overridden {
			f.Severity, f.Message = finding.Warning, f.Message+" (overridden by check.ignore)"
		}
		kept = append(kept, f)
	}
	for i := range used {
		if key := fmt.Sprintf("check.ignore[%d]", i); !used[i] && s.Check.Ignore[i].Rule != string(finding.Settings) {
			kept = append(kept, finding.Finding{
				Rule: finding.Settings, Severity: finding.Warning, Object: key, File: settings.FileName(s.Stack),
				Message: key + ": matches no finding; remove it",
			})
		}
	}
	return kept
}
