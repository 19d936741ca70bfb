package helm

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"coldstart/lab/cluster/internal/kube"
)

const (
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
)

// Release is what identifies an installation. Helm finds its history by Name and StorageNamespace.
type Release struct {
	Name, Namespace, StorageNamespace string
}

// Installed is one revision of a release.
type Installed struct {
	Revision int
	// Objects leaves out the CRDs, which are never upgraded or removed.
	Objects []*unstructured.Unstructured
}

// record is Helm's stored form of a revision, so that real Helm can read ours and we its.
type record struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Version   int    `json:"version"`
	Manifest  string `json:"manifest"`
	Config    Values `json:"config"`
	Info      struct {
		Status string `json:"status"`
	} `json:"info"`
	Chart struct {
		Metadata Metadata `json:"metadata"`
	} `json:"chart"`
}

// Install installs the chart, or upgrades the release if it has a history.
func (r Release) Install(ctx context.Context, c *kube.Client, chart *Chart, values Values, after ...PostRenderer) (Installed, error) {
	rendered, err := chart.Render(r.Name, r.Namespace, values)
	for i := 0; i < len(after) && err == nil; i++ {
		rendered, err = after[i].run(rendered)
	}
	if err != nil {
		return Installed{}, err
	}
	previous, err := r.latest(ctx, c)
	if err != nil {
		return Installed{}, err
	}
	next := Installed{Revision: previous.Revision + 1}
	var definitions []*unstructured.Unstructured
	for _, object := range rendered {
		if object.GetKind() == kube.CRDs.Kind {
			definitions = append(definitions, object)
		} else {
			next.Objects = append(next.Objects, object)
		}
	}
	if err := c.Register(ctx, definitions); err != nil {
		return Installed{}, err
	}
	// Helm resolves every kind before it creates anything.
	for _, object := range next.Objects {
		if err := r.claim(ctx, c, object, previous.Revision == 0); err != nil {
			return Installed{}, err
		}
	}
	if err := c.Apply(ctx, "helm-controller", r.Namespace, next.Objects...); err != nil {
		return Installed{}, err
	}
	dropped := slices.DeleteFunc(previous.Objects, func(old *unstructured.Unstructured) bool {
		return slices.ContainsFunc(next.Objects, func(o *unstructured.Unstructured) bool {
			return o.GetKind() == old.GetKind() && o.GetName() == old.GetName() && (old.GetNamespace() == "" || o.GetNamespace() == old.GetNamespace())
		})
	})
	if err := r.remove(ctx, c, dropped); err != nil {
		return Installed{}, err
	}
	return next, r.store(ctx, c, next, chart, values)
}

// claim marks an object as the release's. A first install may not take over another release's.
func (r Release) claim(ctx context.Context, c *kube.Client, object *unstructured.Unstructured, first bool) error {
	resource, err := c.For(ctx, object, r.Namespace)
	if err != nil {
		return fmt.Errorf("unable to build kubernetes objects from release manifest: %w: ensure CRDs are installed first", err)
	}
	if first {
		live, err := resource.Get(ctx, object.GetName(), metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err == nil && live.GetAnnotations()[nameAnnotation] != "" && live.GetLabels()[storageLabel] != r.label() {
			return fmt.Errorf("%s %s belongs to release %q, and namespace %s holds no history of a release %q to upgrade",
				object.GetKind(), object.GetName(), live.GetAnnotations()[nameAnnotation], r.StorageNamespace, r.Name)
		}
	}
	meta := metav1.ObjectMeta{Labels: object.GetLabels(), Annotations: object.GetAnnotations()}
	metav1.SetMetaDataAnnotation(&meta, nameAnnotation, r.Name)
	metav1.SetMetaDataAnnotation(&meta, namespaceAnnotation, r.Namespace)
	metav1.SetMetaDataLabel(&meta, "app.kubernetes.io/managed-by", "Helm")
	metav1.SetMetaDataLabel(&meta, storageLabel, r.label())
	object.SetLabels(meta.Labels)
	object.SetAnnotations(meta.Annotations)
	return nil
}

// storageLabel lets a first install that failed half-way recognise its own objects.
const storageLabel = "lab.coldstart.dev/release"

func (r Release) label() string {
	label := r.StorageNamespace + "." + r.Name
	return label[:min(len(label), 62)] + "0"
}

// Uninstall removes the release's objects and its history.
func (r Release) Uninstall(ctx context.Context, c *kube.Client) error {
	installed, err := r.latest(ctx, c)
	if err != nil {
		return err
	}
	if err := r.remove(ctx, c, installed.Objects); err != nil {
		return err
	}
	return r.forget(ctx, c, installed.Revision+1)
}

func (r Release) remove(ctx context.Context, c *kube.Client, objects []*unstructured.Unstructured) error {
	for _, object := range objects {
		if object.GetAnnotations()["helm.sh/resource-policy"] == "keep" {
			continue
		}
		resource, err := c.For(ctx, object, r.Namespace)
		if err == nil {
			err = resource.Delete(ctx, object.GetName(), metav1.DeleteOptions{})
		}
		if err != nil && !apierrors.IsNotFound(err) && !errors.Is(err, kube.ErrNoKind) {
			return err
		}
	}
	return nil
}

func (r Release) history(ctx context.Context, c *kube.Client) ([]*corev1.Secret, error) {
	return kube.Secrets.List(ctx, c, r.StorageNamespace, "owner=helm,name="+r.Name)
}

func revision(secret *corev1.Secret) int {
	n, _ := strconv.Atoi(secret.Labels["version"])
	return n
}

func (r Release) latest(ctx context.Context, c *kube.Client) (Installed, error) {
	history, err := r.history(ctx, c)
	if err != nil || len(history) == 0 {
		return Installed{}, err
	}
	newest := slices.MaxFunc(history, func(a, b *corev1.Secret) int { return revision(a) - revision(b) })
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(newest.Data["release"])))
	if err != nil {
		return Installed{}, fmt.Errorf("%s: %w", newest.Name, err)
	}
	var stored record
	if err := json.NewDecoder(unzipped).Decode(&stored); err != nil {
		return Installed{}, fmt.Errorf("%s: %w", newest.Name, err)
	}
	objects, err := kube.Parse([]byte(stored.Manifest))
	return Installed{Revision: stored.Version, Objects: objects}, err
}

func (r Release) store(ctx context.Context, c *kube.Client, installed Installed, chart *Chart, values Values) error {
	stored := record{Name: r.Name, Namespace: r.Namespace, Version: installed.Revision, Config: values}
	stored.Info.Status, stored.Chart.Metadata = "deployed", chart.Metadata
	for _, object := range installed.Objects {
		text, err := object.MarshalJSON()
		if err != nil {
			return err
		}
		stored.Manifest += "---\n" + string(text)
	}
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	if err := errors.Join(json.NewEncoder(writer).Encode(stored), writer.Close()); err != nil {
		return err
	}
	_, err := kube.Secrets.Create(ctx, c, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Name: fmt.Sprintf("sh.helm.release.v1.%s.v%d", r.Name, installed.Revision), Namespace: r.StorageNamespace,
			Labels: map[string]string{"owner": "helm", "name": r.Name, "status": "deployed", "version": strconv.Itoa(installed.Revision)},
		},
		Type: "helm.sh/release.v1",
		Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, zipped.Bytes())},
	})
	if err != nil {
		return err
	}
	return r.forget(ctx, c, installed.Revision)
}

// forget deletes the revisions before the given one: nothing here rolls back.
func (r Release) forget(ctx context.Context, c *kube.Client, before int) error {
	history, err := r.history(ctx, c)
	for _, secret := range history {
		if revision(secret) < before {
			err = errors.Join(err, kube.Secrets.Delete(ctx, c, secret.Namespace, secret.Name, metav1.DeleteOptions{}))
		}
	}
	return err
}
