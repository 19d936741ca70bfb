package rules

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/inventory"
	"coldstart/internal/check/tree"
	"coldstart/internal/finding"
	"coldstart/internal/settings"
	"coldstart/internal/yamltext"
)

// namespaceLabels are those of a Namespace in the cluster.
func (p *proof) namespaceLabels(name string) map[string]string {
	labels := map[string]string{}
	if found := p.Find(tree.Ref{Kind: "Namespace", Name: name}); len(found) > 0 {
		labels = found[0].Labels()
	}
	labels["kubernetes.io/metadata.name"] = name
	return labels
}

// checkWebhooks reports webhooks that fail closed on the pods which they need themselves.
// After a power cut their backend is down, and no pod that would bring it back is admitted.
func (p *proof) checkWebhooks() {
	lockout := func(o tree.Placed, namespace, remedy string) {
		p.report(finding.WebhookLockout, finding.Error, o,
			"%s fails closed on pods in %s, so while its webhook is down the pods that it needs cannot start; %s", describe(o), namespace, remedy).Cause = namespace + remedy
	}
	p.each(func(o tree.Placed) {
		for _, hook := range o.Body.Items("webhooks") {
			own := hook.Text("clientConfig", "service", "namespace")
			if o.Group != "admissionregistration.k8s.io" || own == "" || hook.Text("failurePolicy") == "Ignore" || !coversAllPods(hook, "rules") {
				continue
			}
			for _, namespace := range distinct([]string{"kube-system", own}) {
				if selects(hook.Map("namespaceSelector"), p.namespaceLabels(namespace)) {
					lockout(o, namespace, "leave that namespace out with a namespaceSelector, or set failurePolicy: Ignore")
				}
			}
		}
	})
	for _, r := range p.releases {
		if r.Chart != "kyverno" || r.Values.On("features", "forceFailurePolicyIgnore", "enabled") {
			continue
		}
		// The chart leaves both namespaces out unless its values say otherwise.
		var exposed []string
		if selector := r.Values.Map("config", "webhooks", "namespaceSelector"); selector != nil && selects(selector, p.namespaceLabels("kube-system")) {
			if _, replaced := selector["matchExpressions"]; replaced {
				exposed = append(exposed, "kube-system")
			}
		}
		if r.Values.Get("config", "excludeKyvernoNamespace") == false && selects(r.Values.Map("config", "webhooks", "namespaceSelector"), p.namespaceLabels(r.Target)) {
			exposed = append(exposed, r.Target)
		}
		p.each(func(o tree.Placed) {
			for _, namespace := range exposed {
				if strings.HasSuffix(o.Group, "kyverno.io") && p.policyFailsClosed(o, namespace) {
					lockout(o, namespace, "give it a namespaceSelector, or leave that namespace out in config.webhooks.namespaceSelector of "+r.String())
				}
			}
		})
	}
}

// coversAllPods reports whether the admission rules under key match the creation of every pod.
func coversAllPods(match build.Fields, key string) bool {
	has := func(rule build.Fields, field, value string) bool {
		return slices.ContainsFunc(rule.Strings(field), func(s string) bool { return s == value || s == "*" || s == "*/*" })
	}
	return selects(match.Map("objectSelector"), nil) && slices.ContainsFunc(match.Items(key), func(rule build.Fields) bool {
		return has(rule, "apiGroups", "") && has(rule, "resources", "pods") && has(rule, "operations", "CREATE")
	})
}

func (p *proof) policyFailsClosed(policy tree.Placed, namespace string) bool {
	spec, labels := policy.Body.Map("spec"), p.namespaceLabels(namespace)
	if cmp.Or(spec.Text("webhookConfiguration", "failurePolicy"), spec.Text("failurePolicy")) == "Ignore" ||
		policy.Namespace != "" && policy.Namespace != namespace || spec.Get("admission") == false || spec.Get("evaluation", "admission", "enabled") == false {
		return false
	}
	if match := spec.Map("matchConstraints"); match != nil {
		excluded := slices.ContainsFunc(spec.Items("matchConditions"), func(c build.Fields) bool { return c.Contains(namespace) })
		return !excluded && coversAllPods(match, "resourceRules") && selects(match.Map("namespaceSelector"), labels)
	}
	// A ClusterPolicy's own match and exclude are evaluated by the webhook, and so not while it is down.
	pods := false
	for _, rule := range spec.Items("rules") {
		rule.Map("match").Walk(func(keys []string, value any) {
			kind, _ := value.(string)
			pods = pods || keys[len(keys)-1] == "kinds" && (kind == "Pod" || kind == "*" || strings.HasSuffix(kind, "/Pod"))
		})
	}
	return pods && policy.Group == "kyverno.io" && !spec.Map("webhookConfiguration").Contains(namespace)
}

// checkImporters reports the label policies that would deny the pods which CDI makes in an app's namespace.
func (p *proof) checkImporters() {
	var hasCDI bool
	var mutations []tree.Placed
	p.each(func(o tree.Placed) {
		hasCDI = hasCDI || o.Type() == "cdi.kubevirt.io/CDI"
		if o.Kind == "MutatingPolicy" && o.Body.Contains("system:serviceaccount:cdi:cdi-sa") {
			mutations = append(mutations, o)
		}
	})
	for _, label := range []string{"egress-class", "auth-mode"} {
		for _, policy := range p.Find(tree.Ref{Kind: "ValidatingPolicy", Name: label}) {
			labelled := slices.ContainsFunc(mutations, func(m tree.Placed) bool {
				return m.Body.Contains(label) && (m.Tier == policy.Tier || p.graph.Ordered(p.stage(policy), p.stage(m)))
			})
			if hasCDI && !labelled && policy.Tier.Failure == nil && slices.Contains(policy.Body.Strings("spec", "validationActions"), "Deny") {
				p.report(finding.DeniedImporters, finding.Error, policy,
					"%s denies CDI's importer pods, so no VM gets a disk; keep a MutatingPolicy in this tier that gives the label %s to pods created by cdi/cdi-sa", describe(policy), label).Cause = "cdi"
			}
		}
	}
}

// checkHostAccess reports the workloads whose pods the policy host-access would deny.
func (p *proof) checkHostAccess() {
	policies := p.Find(tree.Ref{Kind: "ValidatingPolicy", Name: "host-access"})
	if len(policies) == 0 || !slices.Contains(policies[0].Body.Strings("spec", "validationActions"), "Deny") {
		return
	}
	spec := policies[0].Body.Map("spec")
	deny := func(o tree.Placed, namespace string, taken []string) {
		// The owner may have taken a rule out of the policy.
		taken = slices.DeleteFunc(slices.Clone(taken), func(access string) bool {
			word, _, _ := strings.Cut(strings.ReplaceAll(access, "/", " "), " ")
			return p.granted(namespace, access) || !slices.ContainsFunc(spec.Items("validations"), func(v build.Fields) bool { return strings.Contains(v.Text("expression"), word) })
		})
		if len(taken) > 0 && selects(spec.Map("matchConstraints", "namespaceSelector"), p.namespaceLabels(namespace)) {
			p.report(finding.HostAccess, finding.Error, o,
				"%s uses %s, which the policy host-access denies in namespace %s, so its pods never start; %s",
				describe(o), finding.Some(taken), namespace, hostAccessRemedy(taken))
		}
	}
	p.each(func(o tree.Placed) { deny(o, o.Namespace, inventory.HostAccess(o.Object)) })
	for _, r := range p.releases {
		if r.rendered() {
			deny(r.Placed, r.Target, r.read.HostAccess)
			continue
		}
		taken := hostAccessIn(r.Values)
		for _, renderer := range r.Spec.PostRenderers {
			for _, patch := range renderer.Kustomize.Patches {
				taken = append(taken, hostAccessInPatch(patch.Patch)...)
			}
		}
		deny(r.Placed, r.Target, distinct(taken))
	}
}

// hostAccessIn lists what a chart's values take from the node, going by the names that charts give such values.
func hostAccessIn(values build.Fields) (taken []string) {
	if values.Get("enabled") == false {
		return nil
	}
	for key, value := range values {
		switch port, _ := values.Int(key); {
		case slices.Contains([]string{"hostNetwork", "hostPID", "hostIPC", "privileged"}, key) && (values.On(key) || values.On(key, "enabled")),
			key == "hostPath" && cmp.Or(values.Text(key), values.Text(key, "path")) != "" && values.Get(key, "enabled") != false,
			key == "hostPort" && port != 0, strings.HasPrefix(key, settings.DeviceDomain+"/"):
			taken = append(taken, key)
		case key == "type" && value == "hostPath":
			taken = append(taken, "hostPath")
		}
		for _, inner := range append(values.Items(key), values.Map(key)) {
			taken = append(taken, hostAccessIn(inner)...)
		}
	}
	return taken
}

// hostAccessInPatch is hostAccessIn for a strategic merge patch or a JSON patch.
func hostAccessInPatch(text string) []string {
	if yamltext.CheckAliases([]byte(text)) != nil {
		return nil
	}
	wrapped, _ := build.ParseFields([]byte("patch:\n  " + strings.ReplaceAll(text, "\n", "\n  "))) // Helm reports a patch that is not YAML.
	taken := hostAccessIn(wrapped)
	for _, op := range wrapped.Items("patch") {
		taken = append(taken, hostAccessIn(build.Fields{path.Base(op.Text("path")): op.Get("value")})...)
	}
	return taken
}
