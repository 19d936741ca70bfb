package render

import (
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"coldstart/internal/tiers"
	"coldstart/internal/yamltext"
)

// maxValuesSize keeps a tier's Kustomization, which carries the values, well within what etcd stores.
const maxValuesSize = 256 << 10

// values is a file with its variables filled in: as Helm must get it, and as it must enter Flux's substitution.
type values struct{ plain, forFlux Fields }

// readValues reports undefined variables only if the file is used, since another stack may define them.
func readValues(repo *Source, report yamltext.Report, vars map[string]string, used bool) (v values, ok bool) {
	data, err := repo.ReadFile(report.File)
	if len(data) > maxValuesSize {
		err = fmt.Errorf("is larger than the limit of %d KiB; move dashboards and other long texts to ConfigMaps in a tier of your own", maxValuesSize>>10)
	}
	if err != nil {
		report.Errorf("", "%v", err)
		return v, false
	}
	documents, problem := yamltext.Documents(data)
	r := valuesReader{report: report, vars: vars, used: used}
	switch {
	case problem != nil:
		r.errorf(problem.Line, "", "%s", problem.Message)
	case len(documents) == 0:
	case len(documents) > 1:
		r.errorf(documents[1].Line, "", "has a second YAML document; remove the --- above this line")
	case documents[0].Kind != yaml.MappingNode:
		r.errorf(documents[0].Line, "", "is not a mapping of Helm values; write it as you would for `helm install --values`")
	default:
		r.inspect("", documents[0])
		v = values{r.fill(documents[0], false), r.fill(documents[0], true)}
	}
	switch {
	case v.plain.Text("sops", "mac") != "":
		r.errorf(0, "", "is encrypted, and values are not secret; store a Secret with `coldstart secrets add`, and name it in the values")
	case v.plain.Text("kind") == "HelmRelease":
		r.errorf(0, "", "is a HelmRelease; keep only what stands under spec.values")
	}
	return v, !r.failed
}

type valuesReader struct {
	report       yamltext.Report
	vars         map[string]string
	used, failed bool
}

func (r *valuesReader) errorf(line int, key, format string, args ...any) {
	r.failed = true
	r.report.Errorf(key, format, args...)
	r.at(line)
}

var lostZero = regexp.MustCompile(`^\d+\.\d*[1-9]0+$`)

func (r *valuesReader) inspect(key string, n *yaml.Node) {
	seen := map[string]bool{}
	for i, child := range n.Content {
		switch {
		case n.Kind == yaml.SequenceNode:
			r.inspect(yamltext.Item(key, i), child)
		case i%2 == 1:
			r.inspect(yamltext.Join(key, n.Content[i-1].Value), child)
		case seen[child.Value]:
			r.errorf(child.Line, yamltext.Join(key, child.Value), "is given twice, and Helm would drop the first; join the two")
		default:
			seen[child.Value] = true
			r.inspect(key, child)
		}
	}
	if n.Style == 0 && n.Tag == "!!float" && lostZero.MatchString(n.Value) {
		r.report.Warnf(key, "Helm reads %s as a number, and drops its last zero; put it in quotes, or drop the zero", n.Value)
		r.at(n.Line)
	}
	for _, name := range yamltext.Variables(n.Value) {
		if _, defined := r.vars[name]; !defined && r.used {
			r.errorf(n.Line, key, "${%s} is not a variable of this stack; add it to apps.vars, or write $${%[1]s} to keep it as text", name)
		}
	}
}

// fill reads the document with Helm's parser, once its variables are replaced.
func (r *valuesReader) fill(document *yaml.Node, forFlux bool) Fields {
	text, err := yaml.Marshal(r.substitute(document, forFlux))
	var fields Fields
	if err == nil {
		fields, err = ParseFields(text)
	}
	if err != nil {
		r.errorf(0, "", "Helm cannot read it: %v", err)
	}
	return fields
}

func (r *valuesReader) substitute(n *yaml.Node, forFlux bool) *yaml.Node {
	out := &yaml.Node{Kind: n.Kind, Tag: n.Tag, Style: n.Style &^ yaml.FlowStyle, Value: n.Value}
	for _, child := range n.Content {
		out.Content = append(out.Content, r.substitute(child, forFlux))
	}
	if n.Kind != yaml.ScalarNode || n.Tag != "!!str" {
		return out
	}
	escape := yamltext.Same
	if forFlux {
		escape = yamltext.Literal
	}
	value := func(name string) string {
		if forFlux && name == tiers.BackupPrefix {
			return yamltext.Variable(name) // Only the cluster knows its end.
		}
		return escape(r.vars[name])
	}
	// Alone and unquoted, a variable may be a number, a switch or a list.
	if names := yamltext.Variables(n.Value); n.Style == 0 && len(names) == 1 && n.Value == yamltext.Variable(names[0]) {
		typed, _ := yamltext.Documents([]byte(yamltext.Unquoted.Apply(names[0], value(names[0]))))
		if len(typed) == 1 && (typed[0].Tag != "!!str" || yamltext.BringsQuotes(names[0])) {
			return typed[0]
		}
	}
	if out.Value = yamltext.Rewrite(n.Value, escape, value); out.Value != n.Value || n.Style != 0 {
		out.Style = yaml.DoubleQuotedStyle
	}
	return out
}

const (
	dialsTheVIP = "the agents must dial network.vip, or losing one server freezes the network"
	noKubeProxy = "k3s runs without kube-proxy, so no Service would answer"
	podRange    = "pod addresses come from network.podCidr"
	theGateway  = "the shared Gateway would never get its address"
	theOnlyCNI  = "no pod starts, and so no Flux, until this release runs the network"
)

// coldStartValues are the values of Cilium that a new cluster cannot come up without, and why.
var coldStartValues = map[string]string{
	"k8sServiceHost": dialsTheVIP, "k8sServiceHostRef": dialsTheVIP, "k8sServicePort": dialsTheVIP,
	"k8s.apiServerURLs": dialsTheVIP, "kubeConfigPath": dialsTheVIP, "extraConfig.k8s-api-server-urls": dialsTheVIP,
	"kubeProxyReplacement": noKubeProxy, "extraConfig.kube-proxy-replacement": noKubeProxy,
	"ipam.mode": podRange, "extraConfig.ipam": podRange,
	"l2announcements.enabled": theGateway, "gatewayAPI.enabled": theGateway, "gatewayAPI.gatewayClass.create": theGateway,
	"agent": theOnlyCNI, "operator.enabled": theOnlyCNI, "cni.install": theOnlyCNI, "ipv4.enabled": theOnlyCNI,
	"preflight.enabled": theOnlyCNI, "sleepAfterInit": theOnlyCNI, "name": theOnlyCNI, "namespaceOverride": theOnlyCNI,
}

// refuseColdStartValues reports those that over would change, itself or by replacing a mapping around them.
func refuseColdStartValues(base, over Fields, report yamltext.Report) {
	for name, reason := range coldStartValues {
		keys, within := strings.Split(name, "."), over
		for i, key := range keys {
			value, set := within[key]
			if within = within.Map(key); within != nil && i < len(keys)-1 {
				continue
			}
			if set && (value == nil || fmt.Sprint(value) != fmt.Sprint(base.Get(keys[:i+1]...))) {
				report.Errorf(strings.Join(keys[:i+1], "."), "cannot be overridden, because %s; remove it from this file", reason)
			}
			break
		}
	}
	if over.Contains("KUBERNETES_SERVICE_") {
		report.Errorf("extraEnv", "KUBERNETES_SERVICE_HOST and its port cannot be overridden, because %s; remove them from this file", dialsTheVIP)
	}
}

// at gives the last problem its line.
func (r *valuesReader) at(line int) { (*r.report.Problems)[len(*r.report.Problems)-1].Line = line }
