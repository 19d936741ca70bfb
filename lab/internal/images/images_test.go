package images

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
)

// asMirror sends a pull to the lab's registry as containerd does: with the registry that it means in ns.
type asMirror struct{ Registry }

func (m asMirror) RoundTrip(request *http.Request) (*http.Response, error) {
	answer := httptest.NewRecorder()
	if request.URL.Path != "/v2/" {
		m.ServeHTTP(answer, httptest.NewRequest(request.Method, request.URL.Path+"?ns="+strings.TrimPrefix(request.URL.Host, "index."), nil))
	}
	response := answer.Result()
	response.Request = request
	return response, nil
}

func pull(t *testing.T, r Registry, reference string) (v1.Image, error) {
	t.Helper()
	parsed, err := name.ParseReference(reference)
	require.NoError(t, err)
	return remote.Image(parsed, remote.WithTransport(asMirror{r}), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
}

func TestAnAssembledImageIsPulledWithItsProgram(t *testing.T) {
	program := filepath.Join(t.TempDir(), "program")
	require.NoError(t, os.WriteFile(program, []byte("first"), 0o755))
	store, recipe := Store(t.TempDir()), Recipe{Program: program, Name: "busybox", Links: []string{"busybox", "sh"}, Entrypoint: []string{"sh"}}
	_, err := store.Assemble(recipe)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(program, []byte("a newer build"), 0o755))
	assembled, err := store.Assemble(recipe)
	require.NoError(t, err)
	r := Registry{store, map[string]Image{BusyBox: assembled, KubeVip + ":v1": assembled}}

	for _, reference := range []string{"busybox:1", "docker.io/library/busybox:2", StandInRegistry + "/quay.io/cilium/cilium:v1", KubeVip + ":v1"} {
		image, err := pull(t, r, reference)
		require.NoError(t, err, reference)
		files := map[string]string{}
		for archive := tar.NewReader(mutate.Extract(image)); ; {
			header, err := archive.Next()
			if err != nil {
				break
			}
			text, _ := io.ReadAll(archive)
			files[header.Name] = string(text) + header.Linkname
		}
		assert.Equal(t, "a newer build", files["bin/busybox"], reference)
		assert.Equal(t, "busybox", files["bin/sh"], reference)
	}
	for _, reference := range []string{KubeVip + ":v2", "ghcr.io/library/busybox:1", "nginx:1"} {
		_, err := pull(t, r, reference)
		assert.ErrorContains(t, err, "404", reference)
	}
}

func TestAPublishedImageIsKeptAndServedByTagAndDigest(t *testing.T) {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	var index v1.ImageIndex = empty.Index
	var own v1.Hash
	for _, architecture := range []string{"s390x", runtime.GOARCH} {
		image, err := random.Image(64, 2)
		require.NoError(t, err)
		own, _ = image.Digest()
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: architecture}}})
	}
	tag, err := name.NewTag(strings.TrimPrefix(server.URL, "http://") + "/team/app:1")
	require.NoError(t, err)
	require.NoError(t, remote.WriteIndex(tag, index))
	pinned, _ := index.Digest()

	store := Store(t.TempDir())
	_, err = store.Fetch(t.Context(), http.DefaultTransport, tag.String())
	require.NoError(t, err)
	server.Close()
	kept, err := store.Fetch(t.Context(), http.DefaultTransport, tag.String())
	require.NoError(t, err, "it is not fetched again")
	assert.True(t, kept.Published)

	for _, reference := range []string{"ghcr.io/team/app:1", "ghcr.io/team/app@" + pinned.String()} {
		image, err := pull(t, Registry{store, map[string]Image{"ghcr.io/team/app:1": kept}}, reference)
		require.NoError(t, err, reference)
		got, _ := image.Digest()
		assert.Equal(t, own, got)
		_, err = io.Copy(io.Discard, mutate.Extract(image))
		assert.NoError(t, err, "its layers are there")
	}
}

func admitted(t *testing.T, spec corev1.PodSpec) *corev1.Pod {
	t.Helper()
	pod, err := json.Marshal(corev1.Pod{Spec: spec})
	require.NoError(t, err)
	body, err := json.Marshal(admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{UID: "1", Object: kruntime.RawExtension{Raw: pod}}})
	require.NoError(t, err)
	answer := httptest.NewRecorder()
	Registry{Images: map[string]Image{BusyBox: {}, "ghcr.io/team/app:1": {}}}.Admit(answer, httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(body)))
	var review admissionv1.AdmissionReview
	require.NoError(t, json.Unmarshal(answer.Body.Bytes(), &review))
	require.True(t, review.Response.Allowed)
	if review.Response.Patch == nil {
		return &corev1.Pod{Spec: spec}
	}
	var patch [1]struct{ Value corev1.PodSpec }
	require.NoError(t, json.Unmarshal(review.Response.Patch, &patch))
	return &corev1.Pod{Spec: patch[0].Value}
}

func TestOnlyAPodThatCannotRunBecomesAStandIn(t *testing.T) {
	of := func(image string) []corev1.Container { return []corev1.Container{{Image: image}} }
	for claim, c := range map[string]struct {
		spec     corev1.PodSpec
		standsIn bool
	}{
		"its image is there":             {corev1.PodSpec{Containers: of("ghcr.io/team/app:1"), InitContainers: of("busybox")}, false},
		"kube-vip fails its pull":        {corev1.PodSpec{Containers: of(KubeVip + ":v0")}, false},
		"another tag is not there":       {corev1.PodSpec{Containers: of("ghcr.io/team/app:2")}, true},
		"a pinned digest is not there":   {corev1.PodSpec{Containers: of("busybox@sha256:" + strings.Repeat("0", 64))}, true},
		"an init container's is missing": {corev1.PodSpec{Containers: of("busybox"), InitContainers: of("nginx")}, true},
		"it mounts a share": {corev1.PodSpec{Containers: of("busybox"), Volumes: []corev1.Volume{
			{VolumeSource: corev1.VolumeSource{NFS: &corev1.NFSVolumeSource{}}},
		}}, true},
	} {
		assert.Equal(t, c.standsIn, StandsIn(admitted(t, c.spec)), claim)
	}
}

func TestAStandInKeepsWhatPoliciesJudge(t *testing.T) {
	container := corev1.Container{
		Image: "quay.io/cilium/cilium:v1@sha256:" + strings.Repeat("0", 64), Args: []string{"--flag"}, LivenessProbe: &corev1.Probe{},
		SecurityContext: &corev1.SecurityContext{Privileged: new(true)}, VolumeMounts: []corev1.VolumeMount{{Name: "host"}},
	}
	spec := corev1.PodSpec{RestartPolicy: corev1.RestartPolicyAlways, HostNetwork: true, Containers: []corev1.Container{container}, InitContainers: []corev1.Container{container}}
	got := admitted(t, spec).Spec
	main := got.Containers[0]
	assert.Equal(t, "quay.io/cilium/cilium:v1", Original(main.Image))
	assert.True(t, got.HostNetwork && *main.SecurityContext.Privileged)
	assert.Equal(t, container.Args, main.Args)
	assert.Nil(t, main.LivenessProbe)
	assert.Empty(t, main.VolumeMounts)
	assert.Equal(t, []string{"true"}, got.InitContainers[0].Command)
	assert.Equal(t, []corev1.PodReadinessGate{{ConditionType: Gate}}, got.ReadinessGates)
	assert.Equal(t, got, admitted(t, got).Spec, "a copy of a stand-in is left as it is")

	spec.RestartPolicy = corev1.RestartPolicyNever
	job := admitted(t, spec).Spec
	assert.Equal(t, []string{"true"}, job.Containers[0].Command)
	assert.Empty(t, job.ReadinessGates)
}
