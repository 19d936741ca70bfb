package images

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
)

// Gate is the readiness gate of a stand-in. The lab opens it when the pod has all that it needs.
const Gate corev1.PodConditionType = "lab.coldstart.dev/stand-in"

// StandsIn reports whether admission has made a pod a stand-in.
func StandsIn(pod *corev1.Pod) bool {
	return strings.HasPrefix(pod.Spec.Containers[0].Image, StandInRegistry+"/")
}

// Original is the image that a container asked for, without a digest if it stands in.
func Original(image string) string { return strings.TrimPrefix(image, StandInRegistry+"/") }

// canRun reports whether the lab has a pod's images and volumes. Nothing could stand in
// for kube-vip, so a release of it that the lab lacks is left to fail its pull.
func (r Registry) canRun(pod corev1.PodSpec) bool {
	lacksImage := func(c corev1.Container) bool {
		_, found := r.Find(c.Image)
		return !found && !strings.HasPrefix(c.Image, KubeVip+":")
	}
	return !slices.ContainsFunc(slices.Concat(pod.InitContainers, pod.Containers), lacksImage) &&
		!slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.NFS != nil || v.CSI != nil })
}

// standIn makes each of a pod's containers one that idles, or that succeeds if it is meant to end.
// What policies and the other stand-ins read stays: arguments, variables, volumes and privileges.
func standIn(pod *corev1.PodSpec) {
	replace := func(c *corev1.Container, lasts bool) {
		image, _, _ := strings.Cut(Original(c.Image), "@")
		c.Image, c.ImagePullPolicy, c.Command = StandInRegistry+"/"+image, corev1.PullIfNotPresent, []string{"true"}
		if lasts {
			c.Command = []string{"sh", "-c", "trap 'exit 0' TERM; sleep 2147483647 & wait"}
		}
		c.StartupProbe, c.ReadinessProbe, c.LivenessProbe, c.Lifecycle = nil, nil, nil, nil
		c.VolumeMounts, c.VolumeDevices, c.WorkingDir = nil, nil, ""
		if c.SecurityContext == nil {
			c.SecurityContext = &corev1.SecurityContext{}
		}
		c.SecurityContext.RunAsUser = new(int64(65534))
	}
	for i, c := range pod.InitContainers {
		replace(&pod.InitContainers[i], c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways)
	}
	lasts := pod.RestartPolicy == corev1.RestartPolicyAlways
	for i := range pod.Containers {
		replace(&pod.Containers[i], lasts)
	}
	if gate := (corev1.PodReadinessGate{ConditionType: Gate}); lasts && !slices.Contains(pod.ReadinessGates, gate) {
		pod.ReadinessGates = append(pod.ReadinessGates, gate)
	}
}

// Admit is a mutating webhook for new pods. It makes a stand-in of each that the lab cannot run.
func (r Registry) Admit(w http.ResponseWriter, request *http.Request) {
	var review admissionv1.AdmissionReview
	var pod corev1.Pod
	if json.NewDecoder(request.Body).Decode(&review) != nil || review.Request == nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
		http.Error(w, "this is not the review of a pod", http.StatusBadRequest)
		return
	}
	review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
	if !r.canRun(pod.Spec) {
		standIn(&pod.Spec)
		spec, _ := json.Marshal(pod.Spec) // It came from JSON.
		review.Response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		review.Response.Patch = []byte(`[{"op": "replace", "path": "/spec", "value": ` + string(spec) + `}]`)
	}
	_ = json.NewEncoder(w).Encode(review)
}
