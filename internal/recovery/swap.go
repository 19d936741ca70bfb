package recovery

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/internal/kube"
)

const (
	// replacedClaim holds, on a volume that a restore has replaced, the claim that it had. replacedAt is the stamp of that restore.
	replacedClaim = "coldstart.dev/replaced-claim"
	replacedAt    = "coldstart.dev/replaced-at"
	databaseLabel = "cnpg.io/cluster"
	// diskAnnotation marks the claim of a DataVolume.
	diskAnnotation = "cdi.kubevirt.io/createdForDataVolume"
)

type anyKind = kube.Kind[metav1.PartialObjectMetadata]

// owners are the kinds that would take their claim for a new one, or make another. Flux makes them again, and they adopt the restored claim.
var owners = map[string]anyKind{
	"Cluster":        {APIVersion: "postgresql.cnpg.io/v1", Plural: "clusters"},
	"DataVolume":     {APIVersion: "cdi.kubevirt.io/v1beta1", Plural: "datavolumes"},
	"VirtualMachine": {APIVersion: "kubevirt.io/v1", Plural: "virtualmachines"},
}

// swap puts other volumes and Secrets in the place of the present ones, and deletes no data. Each step can be repeated.
type swap struct {
	api *kube.Client
	// claims name the volumes that they are to have.
	claims  []corev1.PersistentVolumeClaim
	secrets []corev1.Secret
	// stamps tell the restore of each namespace from earlier ones. An undo has none, and so cannot be undone.
	stamps map[string]string
}

func (w swap) namespaces() []string {
	var all []string
	for _, claim := range w.claims {
		all = append(all, claim.Namespace)
	}
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// displaced returns the present claims that must go. A database's all do, whichever instance the backup has.
func (w swap) displaced(ctx context.Context) ([]corev1.PersistentVolumeClaim, error) {
	live, err := kube.Claims.List(ctx, w.api, "")
	return slices.DeleteFunc(live, func(l corev1.PersistentVolumeClaim) bool {
		done := func(c corev1.PersistentVolumeClaim) bool {
			return c.Name == l.Name && c.Spec.VolumeName == l.Spec.VolumeName && l.DeletionTimestamp == nil
		}
		return slices.ContainsFunc(w.claims, done) || !slices.ContainsFunc(w.claims, func(c corev1.PersistentVolumeClaim) bool {
			return c.Namespace == l.Namespace && (c.Name == l.Name || l.Labels[databaseLabel] != "" && l.Labels[databaseLabel] == c.Labels[databaseLabel])
		})
	}), err
}

// retain makes the volumes outlive their claims, whatever their storage class says, and notes the way back on them.
func (w swap) retain(ctx context.Context, claims []corev1.PersistentVolumeClaim) (err error) {
	for _, claim := range claims {
		patch := kube.Fields{"spec": kube.Fields{"persistentVolumeReclaimPolicy": corev1.PersistentVolumeReclaimRetain}}
		if stamp := w.stamps[claim.Namespace]; stamp != "" {
			text, _ := json.Marshal(claimAgain(claim)) // it came from JSON
			patch["metadata"] = kube.Fields{"annotations": kube.Fields{replacedClaim: string(text), replacedAt: stamp}}
		}
		if claim.Status.Phase == corev1.ClaimBound {
			err = errors.Join(err, kube.Volumes.Patch(ctx, w.api, "", claim.Spec.VolumeName, patch))
		}
	}
	return err
}

// carryOut needs the app tiers held, and what mounts the claims stopped.
func (w swap) carryOut(ctx context.Context, limit time.Duration) error {
	displaced, err := w.displaced(ctx)
	if err := cmp.Or(err, w.retain(ctx, displaced)); err != nil {
		return err
	}
	for _, claim := range displaced {
		if err := deleteOwners(ctx, w.api, &claim); err != nil {
			return err
		}
	}
	for _, claim := range displaced {
		if err := kube.Wait(ctx, limit, func() error { return removeClaim(ctx, w.api, claim.Namespace, claim.Name) }); err != nil {
			return err
		}
	}
	// A Helm release mends nothing until it is upgraded.
	stale := map[string]bool{}
	for _, secret := range w.secrets {
		changed, err := putSecret(ctx, w.api, secret, w.stamps[secret.Namespace])
		if err != nil {
			return err
		}
		stale[secret.Namespace] = stale[secret.Namespace] || changed
	}
	for _, claim := range w.claims {
		if err := kube.Wait(ctx, limit, func() error { return bind(ctx, w.api, claim) }); err != nil {
			return err
		}
		// Its owner is gone, though an earlier run may have been the one to delete it.
		stale[claim.Namespace] = stale[claim.Namespace] || claim.Labels[databaseLabel]+claim.Annotations[diskAnnotation] != ""
	}
	// A database that came back too early has started empty, perhaps on a claim of another name.
	if again, err := w.displaced(ctx); err != nil || len(again) > 0 {
		return cmp.Or(err, errors.New("something has made a database again before its claim was back; stop that operator or Kustomization"))
	}
	if err := w.api.Start(ctx, w.namespaces()); err != nil {
		return err
	}
	return w.refresh(ctx, stale)
}

// refresh upgrades the Helm releases in the stale namespaces, and restarts a Keycloak that has the replaced database in its caches.
func (w swap) refresh(ctx context.Context, stale map[string]bool) error {
	kind, now := anyKind{APIVersion: "helm.toolkit.fluxcd.io/v2", Plural: "helmreleases"}, time.Now().Format(time.RFC3339Nano)
	releases, errReleases := kind.List(ctx, w.api, "")
	pods, err := kube.Pods.List(ctx, w.api, "keycloak")
	for _, r := range releases {
		if stale[r.Namespace] {
			err = errors.Join(err, kind.Patch(ctx, w.api, r.Namespace, r.Name,
				kube.Fields{"metadata": kube.Fields{"annotations": kube.Fields{"reconcile.fluxcd.io/requestedAt": now, "reconcile.fluxcd.io/forceAt": now}}}))
		}
	}
	for _, pod := range pods {
		if pod.Labels["app"] == "keycloak" && slices.Contains(w.namespaces(), pod.Namespace) {
			err = errors.Join(err, kube.Pods.Delete(ctx, w.api, pod.Namespace, pod.Name))
		}
	}
	return errors.Join(errReleases, err)
}

// deleteOwners deletes the outermost of an object's owners first, which would make the others again.
func deleteOwners(ctx context.Context, api *kube.Client, object metav1.Object) error {
	for _, ref := range object.GetOwnerReferences() {
		if kind := owners[ref.Kind]; kind.APIVersion == ref.APIVersion {
			owner, err := kind.Get(ctx, api, object.GetNamespace(), ref.Name)
			if err == nil && ref.Kind == "VirtualMachine" { // whose other disks may be staying as they are
				err = kind.DeleteAlone(ctx, api, owner.Namespace, owner.Name)
			} else if err == nil {
				err = cmp.Or(deleteOwners(ctx, api, &owner), kind.Delete(ctx, api, owner.Namespace, owner.Name))
			}
			if err != nil && !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	return nil
}

// removeClaim fails until the claim is gone.
func removeClaim(ctx context.Context, api *kube.Client, namespace, name string) error {
	if _, err := kube.Claims.Get(ctx, api, namespace, name); apierrors.IsNotFound(err) {
		return nil
	}
	return cmp.Or(kube.Claims.Delete(ctx, api, namespace, name), fmt.Errorf("the claim %s/%s is still in use; stop what mounts it", namespace, name))
}

// bind makes the claim, and fails until it has its volume.
func bind(ctx context.Context, api *kube.Client, claim corev1.PersistentVolumeClaim) error {
	live, err := kube.Claims.Get(ctx, api, claim.Namespace, claim.Name)
	switch {
	case apierrors.IsNotFound(err):
		if err = cmp.Or(makeNamespace(ctx, api, claim.Namespace, nil), reserve(ctx, api, claim)); err == nil {
			err = kube.Claims.Create(ctx, api, claim.Namespace, claimAgain(claim))
		}
	case err == nil && live.Spec.VolumeName != claim.Spec.VolumeName:
		return fmt.Errorf("something has made the claim %s/%s again, with another volume; stop that operator or Kustomization", claim.Namespace, claim.Name)
	case live.Status.Phase == corev1.ClaimBound:
		return nil
	}
	return cmp.Or(err, fmt.Errorf("the claim %s/%s is not bound to %s", claim.Namespace, claim.Name, claim.Spec.VolumeName))
}

// reserve keeps a volume for the next claim of that name, and fails until Kubernetes has seen that.
// A claim that is made sooner waits for the binder's next round, which is 15 s of downtime.
func reserve(ctx context.Context, api *kube.Client, claim corev1.PersistentVolumeClaim) error {
	ref := kube.Fields{"namespace": claim.Namespace, "name": claim.Name, "uid": nil, "resourceVersion": nil}
	if err := kube.Volumes.Patch(ctx, api, "", claim.Spec.VolumeName, kube.Fields{"spec": kube.Fields{"claimRef": ref}}); err != nil {
		return err
	}
	volume, err := kube.Volumes.Get(ctx, api, "", claim.Spec.VolumeName)
	if phase := volume.Status.Phase; phase == corev1.VolumeReleased || phase == corev1.VolumeBound {
		return fmt.Errorf("the volume %s is still %s", volume.Name, phase)
	}
	return err
}

// claimAgain is a claim that asks for this one's volume, and for nothing else.
func claimAgain(claim corev1.PersistentVolumeClaim) corev1.PersistentVolumeClaim {
	again := corev1.PersistentVolumeClaim{ObjectMeta: unborn(*claim.ObjectMeta.DeepCopy()), Spec: claim.Spec}
	again.Spec.Selector, again.Spec.DataSource, again.Spec.DataSourceRef = nil, nil, nil
	for key := range again.Annotations {
		if strings.HasPrefix(key, "pv.kubernetes.io/") {
			delete(again.Annotations, key)
		}
	}
	return again
}

// unborn is the metadata with which to make an object again. Its fields keep their managers, so Flux and Helm go on owning them.
func unborn(m metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, Labels: m.Labels, Annotations: m.Annotations, ManagedFields: m.ManagedFields}
}

// makeNamespace fails while an earlier one of that name is being deleted.
func makeNamespace(ctx context.Context, api *kube.Client, name string, labels map[string]string) error {
	err := kube.Namespaces.Create(ctx, api, "", corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	if namespace, _ := kube.Namespaces.Get(ctx, api, "", name); namespace.DeletionTimestamp != nil {
		return fmt.Errorf("the namespace %s is still being deleted", name)
	}
	return err
}
