package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"coldstart/lab/cluster/internal/kube"
)

const (
	cdiAPI     = "cdi.kubevirt.io/v1beta1"
	cdiAccount = "system:serviceaccount:cdi:cdi-sa"
	imported   = "Succeeded"

	// Annotations of a claim: the UID of the DataVolume that it was made for, and the phase of its importer.
	createdFor    = "cdi.kubevirt.io/createdForDataVolume"
	importerPhase = "cdi.kubevirt.io/storage.pod.phase"
)

type (
	phased struct {
		Phase string `json:"phase"`
	}

	storageProfile  = kube.Object[claimProperties, unread]
	claimProperties struct {
		Sets []claimPropertySet `json:"claimPropertySets,omitempty"`
	}
	claimPropertySet struct {
		AccessModes []corev1.PersistentVolumeAccessMode `json:"accessModes"`
		VolumeMode  corev1.PersistentVolumeMode         `json:"volumeMode"`
	}

	dataVolume     = kube.Object[dataVolumeSpec, dataVolumeStatus]
	dataVolumeSpec struct {
		Source  map[string]map[string]any         `json:"source,omitempty"`
		Storage *corev1.PersistentVolumeClaimSpec `json:"storage,omitempty"`
		PVC     *corev1.PersistentVolumeClaimSpec `json:"pvc,omitempty"`
	}
	dataVolumeStatus struct {
		phased
		conditioned
	}
)

var (
	cdis            = kube.Custom[anyObject](cdiAPI, "CDI", "cdis")
	storageProfiles = kube.Custom[storageProfile](cdiAPI, "StorageProfile", "storageprofiles")
	dataVolumes     = kube.Custom[dataVolume](cdiAPI, "DataVolume", "datavolumes")
)

func reconcileCDI(p *kube.Pass) {
	if running(p, "cdi-controller") == nil {
		return
	}
	for _, class := range kube.StorageClasses.All(p) {
		_ = storageProfiles.CreateAs(p, "", &storageProfile{ObjectMeta: metav1.ObjectMeta{Name: class.Name}})
	}
	for _, profile := range storageProfiles.All(p) {
		if class := kube.StorageClasses.Find(p, "", profile.Name); class == nil {
			storageProfiles.Remove(p, profile)
		} else {
			storageProfiles.SetStatus(p, profile, claimProperties{[]claimPropertySet{propertiesOf(p, class)}})
		}
	}
	for _, dv := range dataVolumes.All(p) {
		if dv.DeletionTimestamp != nil || dv.Status.Phase == imported {
			continue
		}
		phase, problem := importDisk(p, dv)
		dataVolumes.SetStatus(p, dv, dataVolumeStatus{phased{phase}, plainVerdict(dv, "Ready", problem)})
	}
}

// propertiesOf is what the class's profile says, or else what CDI infers.
func propertiesOf(p *kube.Pass, class *storagev1.StorageClass) claimPropertySet {
	if profile := storageProfiles.Find(p, "", class.Name); profile != nil && len(profile.Spec.Sets) > 0 {
		return profile.Spec.Sets[0]
	}
	if class.Parameters["migratable"] == "true" {
		return claimPropertySet{[]corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}, corev1.PersistentVolumeBlock}
	}
	return claimPropertySet{[]corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, corev1.PersistentVolumeBlock}
}

func diskClass(p *kube.Pass, name *string) *storagev1.StorageClass {
	if name != nil {
		return kube.StorageClasses.Find(p, "", *name)
	}
	for _, annotation := range []string{"storageclass.kubevirt.io/is-default-virt-class", "storageclass.kubernetes.io/is-default-class"} {
		for _, class := range kube.StorageClasses.All(p) {
			if class.Annotations[annotation] == "true" {
				return class
			}
		}
	}
	return nil
}

// importDisk downloads nothing. A disk counts as imported once CDI's own pod has been admitted and has run.
func importDisk(p *kube.Pass, dv *dataVolume) (phase string, problem error) {
	requested := cmp.Or(dv.Spec.Storage, dv.Spec.PVC)
	if requested == nil {
		return "Pending", errors.New("the DataVolume has neither storage nor pvc")
	}
	switch found := kube.Claims.Find(p, dv.Namespace, dv.Name); {
	case found == nil:
	case found.Annotations[createdFor] != string(dv.UID):
		return adopt(p, dv, found)
	case found.Annotations[importerPhase] == imported:
		return cleanUp(p, dv)
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: ownedBy(dataVolumes, dv, dv.Name), Spec: *requested}
	claim.Labels, claim.Annotations = dv.Labels, map[string]string{createdFor: string(dv.UID)}
	if dv.Spec.Storage != nil {
		class := diskClass(p, requested.StorageClassName)
		if class == nil {
			return "Pending", errors.New("its StorageClass does not exist")
		}
		properties := propertiesOf(p, class)
		claim.Spec.StorageClassName, claim.Spec.VolumeMode = &class.Name, cmp.Or(requested.VolumeMode, &properties.VolumeMode)
		if len(requested.AccessModes) == 0 {
			claim.Spec.AccessModes = properties.AccessModes
		}
	}
	if err := kube.Claims.CreateAs(p, cdiAccount, claim); err != nil {
		return "Pending", err
	}
	needed := []string{dv.Name}
	if dv.Spec.Source["http"] != nil || dv.Spec.Source["registry"] != nil {
		if err := kube.Claims.CreateAs(p, cdiAccount, scratchClaim(p, dv, claim)); err != nil {
			return "Pending", err
		}
		needed = append(needed, dv.Name+scratchSuffix)
	}
	importer := importerPod(dv.Namespace, "importer-"+dv.Name)
	importer.OwnerReferences = dataVolumes.Owner(dv)
	for i, name := range needed {
		if !bound(p, dv.Namespace, name) {
			return "Pending", fmt.Errorf("claim %s is not bound", name)
		}
		importer.Spec.Volumes = append(importer.Spec.Volumes, corev1.Volume{Name: fmt.Sprint("volume-", i), VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name},
		}})
	}
	if err := kube.Pods.CreateAs(p, cdiAccount, importer); err != nil {
		return "ImportScheduled", err
	}
	if pod := kube.Pods.Find(p, dv.Namespace, importer.Name); pod == nil || pod.Status.Phase != corev1.PodSucceeded {
		return "ImportInProgress", errors.New("the importer pod has not finished")
	}
	p.OK(kube.Claims.Patch(p, p.Client, dv.Namespace, dv.Name, map[string]metav1.ObjectMeta{"metadata": {Annotations: map[string]string{importerPhase: imported}}}))
	return "ImportInProgress", errCleaningUp
}

const scratchSuffix = "-scratch"

var errCleaningUp = errors.New("the importer and its scratch space are being removed")

// scratchClaim is where an image is downloaded to before it is converted. It is the disk's size, plus 6% for a file system.
func scratchClaim(p *kube.Pass, dv *dataVolume, target *corev1.PersistentVolumeClaim) *corev1.PersistentVolumeClaim {
	scratch := &corev1.PersistentVolumeClaim{ObjectMeta: ownedBy(dataVolumes, dv, dv.Name+scratchSuffix)}
	scratch.Labels = map[string]string{notBackedUp: "true"}
	scratch.Spec.AccessModes, scratch.Spec.StorageClassName = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, target.Spec.StorageClassName
	for _, cdi := range cdis.All(p) {
		if class, set, _ := unstructured.NestedString(cdi.Spec, "config", "scratchSpaceStorageClass"); set {
			scratch.Spec.StorageClassName = &class
		}
	}
	size := target.Spec.Resources.Requests.Storage().Value() / 100 * 106
	scratch.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(size, resource.BinarySI)}
	return scratch
}

// cleanUp ends an import once all that it used is gone, so that what a drill then finds is there to stay.
func cleanUp(p *kube.Pass, dv *dataVolume) (phase string, problem error) {
	importer, scratch := kube.Pods.Find(p, dv.Namespace, "importer-"+dv.Name), kube.Claims.Find(p, dv.Namespace, dv.Name+scratchSuffix)
	if importer != nil {
		kube.Pods.Remove(p, importer)
	}
	if scratch != nil && scratch.DeletionTimestamp == nil {
		kube.Claims.Remove(p, scratch)
	}
	if importer != nil || scratch != nil || slices.ContainsFunc(kube.Volumes.All(p), func(pv *corev1.PersistentVolume) bool {
		ref := pv.Spec.ClaimRef
		return ref != nil && ref.Namespace == dv.Namespace && ref.Name == dv.Name+scratchSuffix && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
	}) {
		return "ImportInProgress", errCleaningUp
	}
	return imported, nil
}

// adopt takes a claim as it is, and imports nothing. Only the DataVolume can allow that.
func adopt(p *kube.Pass, dv *dataVolume, claim *corev1.PersistentVolumeClaim) (phase string, problem error) {
	if dv.Annotations["cdi.kubevirt.io/allowClaimAdoption"] != "true" {
		return "Pending", fmt.Errorf("claim %s already exists and is not managed by this DataVolume", claim.Name)
	}
	if !bound(p, claim.Namespace, claim.Name) {
		return "Pending", fmt.Errorf("claim %s is not bound", claim.Name)
	}
	if err := kube.Claims.Patch(p, p.Client, claim.Namespace, claim.Name, map[string]metav1.ObjectMeta{"metadata": {OwnerReferences: dataVolumes.Owner(dv)}}); !p.OK(err) {
		return "Pending", err
	}
	return imported, nil
}

// importerPod carries CDI's own labels, and none of the DataVolume's.
func importerPod(namespace, name string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": "containerized-data-importer", "cdi.kubevirt.io": "importer"}},
		Spec:       corev1.PodSpec{RestartPolicy: corev1.RestartPolicyOnFailure, Containers: []corev1.Container{{Name: "importer", Image: "quay.io/kubevirt/cdi-importer"}}},
	}
}
