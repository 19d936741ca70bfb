package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coldstart/lab/cluster/internal/kube"
)

type (
	virtualMachine = kube.Object[struct {
		Running     bool          `json:"running"`
		RunStrategy string        `json:"runStrategy"`
		DataVolumes []*dataVolume `json:"dataVolumeTemplates"`
		Template    struct {
			metav1.ObjectMeta `json:"metadata"`
			Spec              guestSpec `json:"spec"`
		} `json:"template"`
	}, machineStatus]

	guestSpec struct {
		Domain struct {
			Memory struct {
				Guest resource.Quantity `json:"guest"`
			} `json:"memory"`
		} `json:"domain"`
		Volumes []struct {
			DataVolume *named                                    `json:"dataVolume"`
			Claim      *corev1.PersistentVolumeClaimVolumeSource `json:"persistentVolumeClaim"`
			CloudInit  struct {
				SecretRef *named `json:"secretRef"`
			} `json:"cloudInitNoCloud"`
		} `json:"volumes"`
	}

	machineStatus struct {
		Ready     bool   `json:"ready"`
		Printable string `json:"printableStatus"`
		conditioned
	}
)

var (
	kubeVirts       = kube.Custom[installation]("kubevirt.io/v1", "KubeVirt", "kubevirts")
	virtualMachines = kube.Custom[virtualMachine]("kubevirt.io/v1", "VirtualMachine", "virtualmachines")

	errStopped = errors.New("the machine is stopped")
)

// reconcileKubeVirt gives each running VM a launcher pod. No guest boots, and an evicted one restarts instead of migrating.
func (s *session) reconcileKubeVirt(p *kube.Pass) {
	if !s.deploy(p, kubeVirts, "virt-operator", "kubevirt", "virt-controller", "kubevirt-controller") {
		return
	}
	for _, vm := range virtualMachines.All(p) {
		if vm.DeletionTimestamp != nil {
			continue
		}
		status, problem := "Running", launch(p, vm)
		if errors.Is(problem, errStopped) {
			status = "Stopped"
		} else if problem != nil {
			status = "Starting"
		}
		virtualMachines.SetStatus(p, vm, machineStatus{problem == nil, status, plainVerdict(vm, "Ready", problem)})
	}
}

func (spec guestSpec) pod(p *kube.Pass, namespace string) (corev1.PodSpec, error) {
	pod := podSpec("quay.io/kubevirt/virt-launcher")
	pod.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceMemory: spec.Domain.Memory.Guest}
	for _, v := range spec.Volumes {
		switch {
		case v.DataVolume != nil:
			if dv := dataVolumes.Find(p, namespace, v.DataVolume.Name); dv == nil || dv.Status.Phase != imported {
				return pod, fmt.Errorf("DataVolume %s is not imported", v.DataVolume.Name)
			}
			mountClaim(&pod, v.DataVolume.Name)
		case v.Claim != nil:
			mountClaim(&pod, v.Claim.ClaimName)
		case v.CloudInit.SecretRef != nil:
			mountSecret(&pod, v.CloudInit.SecretRef.Name)
		}
	}
	return pod, nil
}

func launch(p *kube.Pass, vm *virtualMachine) error {
	for _, template := range vm.Spec.DataVolumes {
		if err := dataVolumes.CreateAs(p, "", &dataVolume{ObjectMeta: ownedBy(virtualMachines, vm, template.Name), Spec: template.Spec}); err != nil {
			return err
		}
	}
	launcher := &corev1.Pod{ObjectMeta: ownedBy(virtualMachines, vm, "virt-launcher-"+vm.Name)}
	existing := kube.Pods.Find(p, vm.Namespace, launcher.Name)
	if strategy := cmp.Or(vm.Spec.RunStrategy, "Halted"); !vm.Spec.Running && (strategy == "Halted" || strategy == "Manual") {
		if existing != nil {
			kube.Pods.Remove(p, existing)
		}
		return errStopped
	}
	launcher.Labels = map[string]string{"kubevirt.io": "virt-launcher"}
	maps.Copy(launcher.Labels, vm.Spec.Template.Labels)
	var err error
	if launcher.Spec, err = vm.Spec.Template.Spec.pod(p, vm.Namespace); err != nil {
		return err
	}
	if err := kube.Pods.CreateAs(p, kube.ServiceAccount("kubevirt", "kubevirt-controller"), launcher); err != nil {
		return err
	}
	if existing == nil {
		return errors.New("the launcher pod is being created")
	} else if !podReady(existing) {
		return fmt.Errorf("the launcher pod is not ready%s", podProblem(existing))
	}
	return nil
}
