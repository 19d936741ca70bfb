package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/cluster/internal/kube"
)

const (
	cdiAPI     = "cdi.kubevirt.io/v1beta1"
	cdiAccount = "system:serviceaccount:cdi:cdi-sa"
	imported   = "Succeeded"
)

type (
	phased struct {
		Phase string `json:"phase"`
	}
	installation = kube.Object[unread, phased]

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
	cdis            = kube.Custom[installation](cdiAPI, "CDI", "cdis")
	storageProfiles = kube.Custom[storageProfile](cdiAPI, "StorageProfile", "storageprofiles")
	dataVolumes     = kube.Custom[dataVolume](cdiAPI, "DataVolume", "datavolumes")
)

// deploy is what the KubeVirt and CDI operators do once their object exists, and not before:
// register the other CRDs and start a controller. It reports whether that controller is running.
func (s *session) deploy(p *kube.Pass, kind kube.Kind[installation], operatorImage, set, controller, account string) bool {
	operator, objects := running(p, operatorImage), kind.All(p)
	if operator == nil || len(objects) == 0 || !s.register(p, set) {
		return false
	}
	owner := objects[0]
	_ = kube.ServiceAccounts.CreateAs(p, "", &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: operator.Namespace, Name: account}})
	p.Once("rights of "+account, nil, func() error {
		binding, err := kube.Parse(fmt.Appendf(nil, `{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": %[1]q},
			"roleRef": {"kind": "ClusterRole", "name": "edit"}, "subjects": [{"kind": "ServiceAccount", "name": %[1]q, "namespace": %[2]q}]}`, account, operator.Namespace))
		return cmp.Or(err, p.Client.Apply(p, operatorImage, "", binding...))
	})
	spec := podSpec("quay.io/kubevirt/" + controller)
	spec.ServiceAccountName = account
	kube.Deployments.Ensure(p, deployment(metav1.ObjectMeta{Namespace: operator.Namespace, Name: controller, OwnerReferences: kind.Owner(owner)}, spec))
	if running(p, controller) == nil {
		if owner.Status.Phase == "" {
			kind.SetStatus(p, owner, phased{"Deploying"})
		}
		return false
	}
	return kind.SetStatus(p, owner, phased{"Deployed"})
}

func (s *session) reconcileCDI(p *kube.Pass) {
	if !s.deploy(p, cdis, "cdi-operator", "cdi", "cdi-controller", "cdi-sa") {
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
		if dv.DeletionTimestamp != nil {
			continue
		}
		if dv.Status.Phase == imported {
			if importer := kube.Pods.Find(p, dv.Namespace, "importer-"+dv.Name); importer != nil {
				kube.Pods.Remove(p, importer)
			}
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
	// CDI refuses a claim that it did not make for this DataVolume, unless the DataVolume allows it.
	if found := kube.Claims.Find(p, dv.Namespace, dv.Name); found != nil && dv.Annotations["cdi.kubevirt.io/allowClaimAdoption"] != "true" &&
		!slices.ContainsFunc(found.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == dv.UID }) {
		return "Pending", fmt.Errorf("destination PVC %s/%s already exists", dv.Namespace, dv.Name)
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: ownedBy(dataVolumes, dv, dv.Name), Spec: *requested}
	claim.Labels = dv.Labels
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
	if !bound(p, dv.Namespace, dv.Name) {
		return "Pending", fmt.Errorf("claim %s is not bound", dv.Name)
	}
	importer := importerPod(dv.Namespace, "importer-"+dv.Name)
	importer.OwnerReferences = dataVolumes.Owner(dv)
	mountClaim(&importer.Spec, dv.Name)
	if err := kube.Pods.CreateAs(p, cdiAccount, importer); err != nil {
		return "ImportScheduled", err
	}
	if pod := kube.Pods.Find(p, dv.Namespace, importer.Name); pod == nil || pod.Status.Phase != corev1.PodSucceeded {
		return "ImportInProgress", errors.New("the importer pod has not finished")
	}
	return imported, nil
}

// importerPod carries CDI's own labels, and none of the DataVolume's.
func importerPod(namespace, name string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": "containerized-data-importer", "cdi.kubevirt.io": "importer"}},
		Spec:       podSpec("quay.io/kubevirt/cdi-importer"),
	}
	pod.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	return pod
}
