package check

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"coldstart/internal/finding"
	"coldstart/internal/render"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

// namespaceLabels are those of a Namespace in the cluster.
func (p *proof) namespaceLabels(name string) map[string]string {
	labels := cmp.Or(p.Find(namespace(name)), &render.Object{}).Labels()
	labels["kubernetes.io/metadata.name"] = name
	return labels
}

// checkWebhooks reports webhooks that fail closed on the pods which they need themselves.
// After a power cut their backend is down, and no pod that would bring it back is admitted.
func (p *proof) checkWebhooks() {
	lockout := func(o *render.Object, namespace, remedy string) {
		p.report(finding.WebhookLockout, finding.Error, o,
			"fails closed on pods in %s, so while its webhook is down the pods that it needs cannot start; %s", namespace, remedy).Cause = namespace + remedy
	}
	for _, o := range p.OfType("admissionregistration.k8s.io/ValidatingWebhookConfiguration", "admissionregistration.k8s.io/MutatingWebhookConfiguration") {
		for _, hook := range o.Body.Items("webhooks") {
			own := hook.Text("clientConfig", "service", "namespace")
			failsClosed := own != "" && hook.Text("failurePolicy") != "Ignore" && coversAllPods(hook, "rules")
			for _, namespace := range distinct([]string{"kube-system", own}) {
				if failsClosed && selects(hook.Map("namespaceSelector"), p.namespaceLabels(namespace)) {
					lockout(o, namespace, "leave that namespace out with a namespaceSelector, or set failurePolicy: Ignore")
				}
			}
		}
	}
	for _, r := range p.ReleasesOf("kyverno") {
		// The chart leaves both namespaces out unless its values say otherwise.
		selector := r.Values.Map("config", "webhooks", "namespaceSelector")
		_, replaced := selector["matchExpressions"]
		for namespace, exposed := range map[string]bool{r.Target: r.Values.Get("config", "excludeKyvernoNamespace") == false, "kube-system": replaced} {
			if !exposed || r.Values.On("features", "forceFailurePolicyIgnore", "enabled") || !selects(selector, p.namespaceLabels(namespace)) {
				continue
			}
			for _, o := range p.Objects {
				if strings.HasSuffix(o.Group, "kyverno.io") && p.policyFailsClosed(o, namespace) {
					lockout(o, namespace, "give it a namespaceSelector, or leave that namespace out in config.webhooks.namespaceSelector of "+r.String())
				}
			}
		}
	}
}

// denying returns the Kyverno policy of a name if it denies what fails it, or nil.
func (p *proof) denying(name string) *render.Object {
	if policy := p.Find(render.Ref{Kind: "ValidatingPolicy", Name: name}); slices.Contains(policy.Spec().Strings("validationActions"), "Deny") {
		return policy
	}
	return nil
}

// coversAllPods reports whether the admission rules under key match the creation of every pod.
func coversAllPods(match render.Fields, key string) bool {
	has := func(rule render.Fields, field, value string) bool {
		return slices.ContainsFunc(rule.Strings(field), func(s string) bool { return s == value || s == "*" || s == "*/*" })
	}
	return selects(match.Map("objectSelector"), nil) && slices.ContainsFunc(match.Items(key), func(rule render.Fields) bool {
		return has(rule, "apiGroups", "") && has(rule, "resources", "pods") && has(rule, "operations", "CREATE")
	})
}

func (p *proof) policyFailsClosed(policy *render.Object, namespace string) bool {
	spec, labels := policy.Body.Map("spec"), p.namespaceLabels(namespace)
	if cmp.Or(spec.Text("webhookConfiguration", "failurePolicy"), spec.Text("failurePolicy")) == "Ignore" ||
		policy.Namespace != "" && policy.Namespace != namespace || spec.Get("admission") == false || spec.Get("evaluation", "admission", "enabled") == false {
		return false
	}
	if match := spec.Map("matchConstraints"); match != nil {
		excluded := slices.ContainsFunc(spec.Items("matchConditions"), func(c render.Fields) bool { return c.Contains(namespace) })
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
	for _, label := range []string{"egress-class", "auth-mode"} {
		policy := p.denying(label)
		if policy == nil || policy.Tier.Failure != nil || len(p.OfType("cdi.kubevirt.io/CDI")) == 0 {
			continue
		}
		if !slices.ContainsFunc(p.OfType("policies.kyverno.io/MutatingPolicy"), func(m *render.Object) bool {
			inTime := m.Tier == policy.Tier || p.graph.Ordered(p.stage(policy), p.stage(m))
			return inTime && m.Body.Contains("system:serviceaccount:cdi:cdi-sa") && m.Body.Contains(label)
		}) {
			p.report(finding.DeniedImporters, finding.Error, policy,
				"denies CDI's importer pods, so no VM gets a disk; keep a MutatingPolicy in this tier that gives the label %s to pods created by cdi/cdi-sa", label).Cause = "cdi"
		}
	}
}

// checkHostAccess reports the workloads whose pods the policy host-access would deny.
func (p *proof) checkHostAccess() {
	policy := p.denying("host-access").Spec()
	if policy == nil {
		return
	}
	deny := func(o *render.Object, namespace string, taken []string) {
		var denied []string
		remedy := "or grant it with hostNetwork or devices in the app's definition"
		for _, access := range taken {
			// The owner may have taken a rule out of the policy.
			word, _, _ := strings.Cut(strings.ReplaceAll(access, "/", " "), " ")
			enforced := slices.ContainsFunc(policy.Items("validations"), func(v render.Fields) bool { return strings.Contains(v.Text("expression"), word) })
			if _, granted := p.namespaceLabels(namespace)[grantFor(access)]; granted || !enforced {
				continue
			}
			if denied = append(denied, access); grantFor(access) == "" {
				remedy = "and use a volume claim or a LoadBalancer Service instead"
			}
		}
		if len(denied) > 0 && selects(policy.Map("matchConstraints", "namespaceSelector"), p.namespaceLabels(namespace)) {
			p.report(finding.HostAccess, finding.Error, o,
				"uses %s, which the policy host-access denies in namespace %s, so its pods never start; remove that, %s", finding.Some(denied), namespace, remedy)
		}
	}
	for _, o := range p.Objects {
		deny(o, o.Namespace, render.HostAccess(o))
	}
	for _, r := range p.releases {
		deny(r.Object, r.Target, r.hostAccess())
	}
}

// hostAccess lists what a chart takes from the node. Unless it was read, that goes by the names that charts give such values.
func (r *release) hostAccess() (taken []string) {
	if r.rendered() {
		return r.read.HostAccess
	}
	var visit func([]string, render.Fields)
	visit = func(_ []string, part render.Fields) {
		if pointer := part.Text("path"); part.Get("op") != nil { // A step of a JSON patch.
			part = render.Fields{path.Base(pointer): part.Get("value")}
		}
		for key, value := range part {
			switch port, _ := part.Int(key); {
			case slices.Contains([]string{"hostNetwork", "hostPID", "hostIPC", "privileged"}, key) && (part.On(key) || part.On(key, "enabled")),
				key == "hostPath" && cmp.Or(part.Text(key), part.Text(key, "path")) != "" && part.Get(key, "enabled") != false,
				key == "hostPort" && port != 0, strings.HasPrefix(key, settings.DeviceDomain+"/"):
				taken = append(taken, key)
			case key == "type" && value == "hostPath":
				taken = append(taken, "hostPath")
			}
			for _, item := range part.Items(key) {
				item.Parts(visit)
			}
		}
	}
	r.Values.Parts(visit)
	for _, renderer := range r.Spec.PostRenderers {
		for _, patch := range renderer.Kustomize.Patches {
			wrapped, _ := render.ParseFields([]byte("patch:\n  " + strings.ReplaceAll(patch.Patch, "\n", "\n  "))) // Helm reports a patch that is not YAML.
			wrapped.Parts(visit)
		}
	}
	return distinct(taken)
}

// grantFor is the label of a namespace that allows its pods this access, or "" if none can.
func grantFor(access string) string {
	switch {
	case access == "hostNetwork":
		return tiers.HostNetworkLabel
	case strings.HasPrefix(access, settings.DeviceDomain+"/"):
		return access
	}
	return ""
}
