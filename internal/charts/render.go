package charts

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing/fstest"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"coldstart/internal/render"
	"coldstart/internal/yamltext"
)

// refusal is why a chart does not render with a release's values.
type refusal string

func (r refusal) Error() string { return "the chart refuses its values: " + string(r) }

func refuse(err error) refusal {
	const limit = 400
	text := strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "values don't meet the specifications of the schema(s) in the following chart(s):")), " ")
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return refusal(text)
}

// Render returns the objects that a release of a tree installs.
func (r *Reader) Render(ctx context.Context, t *render.Tree, release *render.Release) ([]*render.Object, error) {
	_, objects, err := r.render(ctx, t, release)
	return objects, err
}

func (r *Reader) render(ctx context.Context, t *render.Tree, release *render.Release) (version string, objects []*render.Object, err error) {
	data, err := r.archive(ctx, release)
	if err != nil {
		return "", nil, err
	}
	// What a chart leaves out where a CRD is missing, it does not need. So it first gets a cluster without any.
	version, objects, err = r.template(data, release, nil)
	if _, refused := errors.AsType[refusal](err); refused {
		version, objects, err = r.template(data, release, likelyAPIs(t))
	}
	if refused, is := errors.AsType[refusal](err); is && (release.Partial || release.Values.Contains("${")) {
		return "", nil, fmt.Errorf("its chart %w, because it does not render without values that are not in the repository (%s)", ErrUnsupported, string(refused))
	}
	return version, objects, err
}

// likelyAPIs lists the custom APIs that a chart may insist on, as Helm's capabilities spell them.
func likelyAPIs(t *render.Tree) []string {
	kinds := []string{
		"monitoring.coreos.com/v1/ServiceMonitor", "monitoring.coreos.com/v1/PodMonitor", "monitoring.coreos.com/v1/PrometheusRule",
		"cert-manager.io/v1/Certificate", "gateway.networking.k8s.io/v1/HTTPRoute", "gateway.networking.k8s.io/v1/GatewayClass",
	}
	for _, o := range t.Objects {
		kinds = append(kinds, o.Body.Text("apiVersion")+"/"+o.Kind)
	}
	for _, kind := range slices.Clone(kinds) {
		kinds = append(kinds, path.Dir(kind))
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// builtInKinds are those that charts ask for by name, which a cluster lists and Helm's defaults do not.
var builtInKinds = []string{
	"policy/v1/PodDisruptionBudget", "networking.k8s.io/v1/Ingress", "networking.k8s.io/v1/IngressClass", "autoscaling/v2/HorizontalPodAutoscaler",
	"batch/v1/CronJob", "apiregistration.k8s.io/v1",
}

// template does what `helm install` does before it applies anything.
func (r *Reader) template(archive []byte, release *render.Release, apis []string) (version string, objects []*render.Object, err error) {
	c, err := loader.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return "", nil, err
	}
	version = c.Metadata.Version
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.APIVersions = slices.Concat(capabilities.APIVersions, builtInKinds, apis)
	if kube, err := common.ParseKubeVersion(r.KubeVersion); err == nil {
		if capabilities.KubeVersion = *kube; c.Metadata.KubeVersion != "" && !chartutil.IsCompatibleRange(c.Metadata.KubeVersion, kube.String()) {
			return version, nil, refusal(fmt.Sprintf("it needs Kubernetes %s, and the cluster has %s", c.Metadata.KubeVersion, kube.String()))
		}
	}
	// helm-controller hands Helm plain JSON, in which every number is a float.
	values := map[string]any{}
	if err := errors.Join(release.Values.Decode(&values), useValuesFiles(c, release.Spec.Chart.Spec.ValuesFiles)); err != nil {
		return version, nil, err
	}
	if err := chartutil.ProcessDependencies(c, values); err != nil {
		return version, nil, refuse(err)
	}
	if release.Spec.Install.CRDs != "Skip" {
		for _, crd := range c.CRDObjects() {
			crds, err := parse(string(crd.File.Data), crd.Filename)
			if err != nil {
				return version, nil, err
			}
			objects = append(objects, crds...)
		}
	}
	// Helm installs those first, so the templates see them.
	for _, crd := range objects {
		for _, served := range render.Served(crd) {
			api := crd.Body.Text("spec", "group") + "/" + served
			capabilities.APIVersions = append(capabilities.APIVersions, api, api+"/"+crd.Body.Text("spec", "names", "kind"))
		}
	}
	options := common.ReleaseOptions{Name: release.HelmName(), Namespace: release.Target, Revision: 1, IsInstall: true}
	top, err := util.ToRenderValuesWithSchemaValidation(c, values, options, capabilities, release.Spec.Install.DisableSchemaValidation)
	if err != nil && strings.Contains(err.Error(), "failing loading") {
		return version, nil, fmt.Errorf("the chart's schema refers to one that cannot be downloaded: %s", string(refuse(err)))
	} else if err != nil {
		return version, nil, refuse(err)
	}
	files, err := engine.Render(c, top)
	if err != nil && looksUp(c, err) {
		return version, nil, fmt.Errorf("its chart %w, because it asks the cluster for objects (%s)", ErrUnsupported, string(refuse(err)))
	} else if err != nil {
		return version, nil, refuse(err)
	}
	rendered, err := manifests(files, release)
	return version, append(objects, rendered...), err
}

// useValuesFiles replaces a chart's defaults with those of its files that the release names.
func useValuesFiles(c *chart.Chart, names []string) error {
	if len(names) == 0 {
		return nil
	}
	c.Values = map[string]any{}
	for _, name := range names {
		i := slices.IndexFunc(c.Raw, func(f *common.File) bool { return f.Name == path.Clean(name) })
		if i < 0 {
			return fmt.Errorf("the chart has no file %s; correct valuesFiles", name)
		}
		values, err := loader.LoadValues(bytes.NewReader(c.Raw[i].Data))
		if err != nil {
			return err
		}
		c.Values = loader.MergeMaps(c.Values, values)
	}
	return nil
}

// looksUp reports whether a template that failed calls lookup, which finds nothing without a cluster.
func looksUp(c *chart.Chart, failure error) bool {
	return slices.ContainsFunc(c.Templates, func(f *common.File) bool {
		return strings.Contains(failure.Error(), f.Name) && bytes.Contains(f.Data, []byte("lookup "))
	}) || slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return looksUp(sub, failure) })
}

// manifests turns rendered templates into the objects that an install applies.
func manifests(files map[string]string, release *render.Release) ([]*render.Object, error) {
	var objects, hooks []*render.Object
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(name, "NOTES.txt") {
			continue
		}
		parsed, err := parse(files[name], name)
		if err != nil {
			return nil, refuse(err)
		}
		for _, o := range parsed {
			switch hook := o.Body.Text("metadata", "annotations", "helm.sh/hook"); {
			case hook == "":
				objects = append(objects, o)
			case strings.Contains(hook, "install") && !release.Spec.Install.DisableHooks:
				hooks = append(hooks, o)
			}
		}
	}
	for _, renderer := range release.Spec.PostRenderers {
		result := render.Build(render.NewSource(fstest.MapFS{"chart.yaml": {Data: marshal(objects)}}), renderer.Kustomize)
		if objects = result.Objects; result.Failure != nil {
			return nil, refusal("its post-renderer fails: " + result.Failure.Reason)
		}
	}
	objects = append(objects, hooks...)
	for _, o := range objects {
		if o.Namespace == "" && (o.Group == "" && o.Kind != "Namespace" && o.Kind != "PersistentVolume" || o.Group == "apps" || strings.HasSuffix(o.Group, ".fluxcd.io")) {
			o.Namespace = release.Target
		}
	}
	return objects, nil
}

var separator = regexp.MustCompile(`(?m)^---`)

// parse reads a stream of manifests as leniently as Helm does.
func parse(text, file string) (objects []*render.Object, err error) {
	if err := yamltext.CheckAliases([]byte(text)); err != nil {
		return nil, fmt.Errorf("%s %w", file, err)
	}
	for _, document := range separator.Split(text, -1) {
		body, err := render.ParseFields([]byte(document))
		if err != nil {
			return nil, fmt.Errorf("%s does not hold valid YAML manifests", file)
		}
		bodies := []render.Fields{body}
		if strings.HasSuffix(body.Text("kind"), "List") && body.Get("items") != nil {
			bodies = body.Items("items")
		}
		for _, body := range bodies {
			if body.Text("kind") != "" {
				objects = append(objects, render.NewObject(body, file))
			}
		}
	}
	return objects, nil
}

func marshal(objects []*render.Object) (text []byte) {
	for _, o := range objects {
		data, _ := json.Marshal(o.Body) // Fields holds only what JSON can.
		text = append(append(append(text, "---\n"...), data...), '\n')
	}
	return text
}
