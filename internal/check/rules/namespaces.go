package rules

import (
	"cmp"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/openapi"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"

	"coldstart/internal/check/build"
	"coldstart/internal/check/knowledge"
	"coldstart/internal/check/order"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
)

// useNamespaces records the Namespace that each object and each chart goes into.
func (p *proof) useNamespaces() {
	type key struct {
		at        order.Event
		namespace string
	}
	seen := map[key]bool{}
	require := func(at order.Event, user tree.Placed, namespace string) {
		// In a stack each finding can be overridden alone.
		if k := (key{at, namespace}); p.strict || !seen[k] {
			seen[k] = true
			p.require(finding.NamespaceOrder, at, user, tree.Ref{Kind: "Namespace", Name: namespace})
		}
	}
	p.each(func(o tree.Placed) {
		switch {
		case skipped(o.Object):
		case p.lacksNamespace(o):
			p.report(finding.NamespaceOrder, finding.Error, o,
				"%s has no namespace, and Flux supplies none; set metadata.namespace, or the tier's targetNamespace", describe(o)).Cause = "none in " + o.Tier.Name()
		// kustomize gives a namespace to every kind that it does not know, and a cluster-scoped one ignores it.
		case o.Namespace != "" && (p.strict || p.namespaced(o.Object)):
			require(p.stage(o), o, o.Namespace)
		}
	})
	for _, r := range p.releases {
		if r.Target != r.Namespace && !r.Spec.Install.CreateNamespace && r.Spec.KubeConfig == nil && !r.makesTarget() {
			require(r.installed, r.Placed, r.Target)
		}
		if storage := r.Spec.StorageNamespace; storage != "" && storage != r.Namespace && storage != r.Target && r.Spec.KubeConfig == nil {
			require(r.installed, r.Placed, storage)
		}
	}
}

func (r *release) makesTarget() bool {
	if r.read == nil {
		return false
	}
	for _, name := range r.read.Objects {
		if name == "Namespace/"+r.Target {
			return true
		}
	}
	return false
}

// lacksNamespace reports whether Flux would refuse an object for naming no namespace.
// What applies an entry that no Kustomization describes may well supply one.
func (p *proof) lacksNamespace(o tree.Placed) bool {
	return o.Namespace == "" && (!o.Tier.Implied || p.strict) && p.namespaced(o.Object)
}

// namespacedKinds are common custom kinds, less those that the knowledge lists as cluster-scoped.
var namespacedKinds = knowledge.Kinds{
	"*.toolkit.fluxcd.io", "cert-manager.io", "gateway.networking.k8s.io", "monitoring.coreos.com", "postgresql.cnpg.io", "velero.io",
	"cilium.io/CiliumNetworkPolicy", "external-secrets.io/ExternalSecret", "external-secrets.io/SecretStore", "bitnami.com/SealedSecret",
	"traefik.io", "metallb.io/IPAddressPool", "metallb.io/L2Advertisement", "volsync.backube", "externaldns.k8s.io",
}

// namespaced reports whether objects of o's kind are known to live in a namespace.
func (p *proof) namespaced(o *build.Object) bool {
	is, decided := p.scopes[o.Type()]
	if !decided {
		is, _ = openapi.IsNamespaceScoped(kyaml.TypeMeta{APIVersion: o.Body.Text("apiVersion"), Kind: o.Kind})
		is = is || namespacedKinds.Has(o.Group, o.Kind) && !p.Known.ClusterScoped.Has(o.Group, o.Kind)
		p.scopes[o.Type()] = is
	}
	return is
}

// collectScopes notes which of the kinds whose CRDs can be seen live in a namespace.
func (p *proof) collectScopes() {
	note := func(crds map[string]string) {
		for kind := range crds {
			group, name, _ := strings.Cut(kind, "/")
			p.scopes[kind] = !p.Known.ClusterScoped.Has(group, name)
		}
	}
	for _, r := range p.Inventory.Releases {
		note(r.CRDs)
	}
	for _, c := range p.Inventory.Remotes {
		note(c.CRDs)
	}
	p.each(func(o tree.Placed) {
		if o.IsCRD() {
			p.scopes[o.Defines()] = o.Body.Text("spec", "scope") == "Namespaced"
		}
	})
}

// require records that user needs an object by the time of an event.
func (p *proof) require(rule finding.Rule, at order.Event, user tree.Placed, ref tree.Ref) {
	providers := p.objects[ref]
	switch {
	case p.absent.existingObjects[ref] || build.Unresolved(ref.String()):
	case len(providers) > 0:
		p.use(use{rule: rule, at: at, users: []tree.Placed{user}, what: ref.String(), object: ref, providers: providers})
	case p.excused(user, ref):
	default:
		if holder := p.mayHold(ref, at); holder != "" {
			f := p.report(rule, finding.Unknown, user, "%s needs %s, which is in no manifest; if it comes from %s, %s", describe(user), ref, holder, declare("before.objects"))
			f.Cause, f.Label = holder, ref.String()
			return
		}
		remedy := "add it to this tier or one that it depends on"
		if !p.strict {
			remedy += ", or if it precedes Flux " + declare("before.objects")
		}
		if ref.Kind == "Namespace" {
			remedy = cmp.Or(p.nearMiss(ref), remedy)
		}
		p.report(rule, finding.Error, user, "%s needs %s, which nothing provides; %s", describe(user), ref, remedy).Cause = ref.String()
	}
}
