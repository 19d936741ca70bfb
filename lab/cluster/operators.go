package cluster

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"coldstart/lab/cluster/internal/kube"
	"coldstart/lab/internal/pki"
	"coldstart/lab/mirror/crds"
)

// operators are the stand-ins that only make an object's parts and say that it is ready once its inputs exist.
// Each acts while a pod of its image is ready. The template in operators/ that is named after its kind does the rest.
var operators = []struct {
	image, apiVersion, kind, plural string
	status                          func(object metav1.Object, problem error) any
}{
	{"cert-manager-controller", "cert-manager.io/v1", "ClusterIssuer", "clusterissuers", saying("Ready")},
	{"cert-manager-controller", "cert-manager.io/v1", "Issuer", "issuers", saying("Ready")},
	{"cert-manager-controller", "cert-manager.io/v1", "Certificate", "certificates", saying("Ready")},
	{"cloudnative-pg", "postgresql.cnpg.io/v1", "Cluster", "clusters", saying("Ready")},
	{"keycloak-operator", "k8s.keycloak.org/v2beta1", "Keycloak", "keycloaks", saying("Ready")},
	{"keycloak-operator", "k8s.keycloak.org/v2beta1", "KeycloakRealmImport", "keycloakrealmimports", saying("Done")},
	{"prometheus-operator", "monitoring.coreos.com/v1", "Prometheus", "prometheuses", saying("Available")},
	{"prometheus-operator", "monitoring.coreos.com/v1", "Alertmanager", "alertmanagers", saying("Available")},
	{"image-reflector-controller", "image.toolkit.fluxcd.io/v1", "ImageRepository", "imagerepositories", asFlux},
	{"image-reflector-controller", "image.toolkit.fluxcd.io/v1", "ImagePolicy", "imagepolicies", asFlux},
	{"image-automation-controller", "image.toolkit.fluxcd.io/v1", "ImageUpdateAutomation", "imageupdateautomations", asFlux},
	{"virt-operator", "kubevirt.io/v1", "KubeVirt", "kubevirts", asInstallation},
	{"cdi-operator", cdiAPI, "CDI", "cdis", asInstallation},
	{"virt-controller", "kubevirt.io/v1", "VirtualMachine", "virtualmachines", asMachine},
}

func saying(condition string) func(metav1.Object, error) any {
	return func(o metav1.Object, problem error) any { return verdict(o, condition, problem) }
}

func asFlux(o metav1.Object, problem error) any {
	return fluxStatus{o.GetGeneration(), verdict(o, "Ready", problem)}
}

func asInstallation(_ metav1.Object, problem error) any {
	if problem != nil {
		return phased{"Deploying"}
	}
	return phased{"Deployed"}
}

type machineStatus struct {
	Ready     bool   `json:"ready"`
	Printable string `json:"printableStatus"`
	conditioned
}

func asMachine(o metav1.Object, problem error) any {
	status := machineStatus{problem == nil, "Running", plainVerdict(o, "Ready", problem)}
	if problem != nil {
		status.Printable = map[bool]string{true: "Stopped", false: "Starting"}[problem.Error() == "the machine is stopped"]
	}
	return status
}

//go:embed operators
var operatorFiles embed.FS

// anyObject is read by templates, which name its fields as its manifest does.
type anyObject = kube.Object[map[string]any, struct {
	phased
	conditioned
}]

// finders look up the kinds that templates make or ask for, apart from the operators' own.
var finders = map[string]func(p *kube.Pass, namespace, name string) metav1.Object{
	"Pod": kube.Pods.Meta, "PersistentVolumeClaim": kube.Claims.Meta, "Secret": kube.Secrets.Meta, "Service": kube.Services.Meta,
	"Deployment": kube.Deployments.Meta, "StatefulSet": kube.StatefulSets.Meta, "DataVolume": dataVolumes.Meta, "CustomResourceDefinition": kube.CRDs.Meta,
	"GitRepository": kube.Custom[anyObject]("source.toolkit.fluxcd.io/v1", "GitRepository", "gitrepositories").Meta,
}

// operation is one operator's look at one object. A template has its fields and methods.
type operation struct {
	*anyObject
	Kind string
	// Operator is the pod that acts.
	Operator *corev1.Pod

	s     *session
	p     *kube.Pass
	owner []metav1.OwnerReference
}

// operate returns the loop of all the operators.
func (s *session) operate() func(*kube.Pass) {
	templates := template.New("").Option("missingkey=zero")
	template.Must(templates.Funcs(sprig.TxtFuncMap()).Funcs(template.FuncMap{"certificate": pki.NewCA, "kindsOf": crds.Kinds, "render": func(name string, data any) (string, error) {
		var text strings.Builder
		err := templates.ExecuteTemplate(&text, name, data)
		return text.String(), err
	}}).ParseFS(operatorFiles, "operators/*"))
	return func(p *kube.Pass) {
		for _, row := range operators {
			kind, pod := kube.Custom[anyObject](row.apiVersion, row.kind, row.plural), running(p, row.image)
			if pod == nil {
				continue
			}
			for _, object := range kind.All(p) {
				if object.DeletionTimestamp != nil {
					continue
				}
				err := templates.ExecuteTemplate(io.Discard, row.kind, operation{object, row.kind, pod, s, p, kind.Owner(object)})
				if problem, stopped := errors.AsType[waiting](err); stopped || p.OK(err) {
					kind.SetStatus(p, object, row.status(object, problem.error))
				}
			}
		}
	}
}

// waiting stops a template at what its object still lacks.
type waiting struct{ error }

func waitFor(problem error) (string, error) {
	if problem != nil {
		return "", waiting{problem}
	}
	return "", nil
}

// Need stops unless something holds.
func (o operation) Need(holds bool, format string, args ...any) (string, error) {
	if holds {
		return "", nil
	}
	return waitFor(fmt.Errorf(format, args...))
}

// NeedSecret stops unless a Secret has the keys.
func (o operation) NeedSecret(namespace, name string, keys ...string) (string, error) {
	return waitFor(needSecret(o.p, namespace, name, keys...))
}

// other returns another operator's object, or nil.
func (o operation) other(kind, namespace, name string) *anyObject {
	for _, row := range operators {
		if row.kind == kind {
			return kube.Custom[anyObject](row.apiVersion, row.kind, row.plural).Find(o.p, namespace, name)
		}
	}
	return nil
}

// SpecOf returns the spec of an object that NeedReady has found.
func (o operation) SpecOf(kind, namespace, name string) map[string]any {
	return o.other(kind, namespace, name).Spec
}

// Says reports whether a condition of the object's own is true.
func (o operation) Says(condition string) bool { return o.Status.is(condition) }

// NeedReady stops unless a workload, a pod, a claim, a disk or an operator's object is there and ready.
func (o operation) NeedReady(kind, namespace, name string) (string, error) {
	if finders[kind] != nil {
		return waitFor(unready(o.p, kind, namespace, name))
	}
	other := o.other(kind, namespace, name)
	return o.Need(other != nil && other.Status.is("Ready"), "%s %s is missing or not ready", kind, name)
}

// Exists reports whether there is such an object.
func (o operation) Exists(kind, namespace, name string) bool {
	return finders[kind](o.p, namespace, name) != nil
}

// Register creates a set of CRDs.
func (o operation) Register(set string) (string, error) {
	return o.Need(o.s.register(o.p, set), "the CRDs of %s are not registered", set)
}

// Remove deletes a pod of the object's.
func (o operation) Remove(name string) string {
	if pod := kube.Pods.Find(o.p, o.Namespace, name); pod != nil && pod.DeletionTimestamp == nil {
		kube.Pods.Remove(o.p, pod)
	}
	return ""
}

// Make applies a manifest, and stops at a refusal. What names no namespace goes in the object's, and what
// names no owners goes with the object. Pods, claims and Secrets are made once, under the operator's own name.
func (o operation) Make(manifest string) (string, error) {
	parts, err := o.s.parsed(manifest)
	for _, part := range parts {
		part = part.DeepCopy()
		if finders[part.GetKind()] != nil {
			part.SetNamespace(cmp.Or(part.GetNamespace(), o.Namespace))
		}
		if part.GetOwnerReferences() == nil {
			part.SetOwnerReferences(o.owner)
		}
		key, user, find := fmt.Sprint(part.GetKind(), " ", part.GetName(), " of ", o.UID), "", finders[part.GetKind()]
		if slices.Contains([]string{"Pod", "PersistentVolumeClaim", "Secret"}, part.GetKind()) {
			user = identity(o.Operator)
		}
		if find != nil && find(o.p, part.GetNamespace(), part.GetName()) == nil {
			o.p.Forget(key)
		} else if user != "" {
			continue
		}
		var refusal error
		if !o.p.Once(key, manifest, func() error {
			refusal = o.p.Client.As(user).Apply(o.p, o.Operator.Spec.Containers[0].Name, part)
			return refusal
		}) {
			return waitFor(refusal)
		}
	}
	return "", err
}

// parsed spares a pass the parsing of what the last one rendered.
func (s *session) parsed(manifest string) (parts []*unstructured.Unstructured, err error) {
	if s.manifests[manifest] == nil {
		s.manifests[manifest], err = kube.Parse(manifest)
	}
	return s.manifests[manifest], err
}
