package helm

import (
	"encoding/json"
	"errors"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"

	"coldstart/lab/cluster/internal/kube"
)

// PostRenderer is an entry of a HelmRelease's postRenderers.
type PostRenderer struct {
	// Kustomize holds patches and images, spelt as a kustomization spells them.
	Kustomize map[string]json.RawMessage `json:"kustomize"`
}

// run passes a chart's objects through kustomize, as helm-controller does.
func (p PostRenderer) run(objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	var manifest []byte
	for _, object := range objects {
		text, err := object.MarshalJSON()
		if err != nil {
			return nil, err
		}
		manifest = append(append(manifest, "---\n"...), text...)
	}
	kustomization := map[string]json.RawMessage{"resources": json.RawMessage(`["chart.yaml"]`)}
	maps.Copy(kustomization, p.Kustomize)
	text, err := json.Marshal(kustomization)
	disk := filesys.MakeFsInMemory()
	if err := errors.Join(err, disk.WriteFile("/chart.yaml", manifest), disk.WriteFile("/kustomization.yaml", text)); err != nil {
		return nil, err
	}
	built, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(disk, "/")
	if err != nil {
		return nil, err
	}
	if manifest, err = built.AsYaml(); err != nil {
		return nil, err
	}
	return kube.Parse(manifest)
}
