package recovery

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"coldstart/internal/kube"
)

type object = map[string]any

// cluster is an API server with the little of Kubernetes and Velero that a restore relies on. Objects are named PLURAL/NAMESPACE/NAME.
type cluster struct {
	sync.Mutex
	t       *testing.T
	api     *kube.Client
	objects map[string]object
	// backedUp are the claims that Velero restores, as YAML by NAMESPACE/NAME. Those in broken fail, and those in skipped get no download.
	backedUp        map[string]string
	broken, skipped []string
	downloads, uids int
	// beforeWrite may refuse a change.
	beforeWrite func() bool
}

func newCluster(t *testing.T, objects map[string]string) *cluster {
	c := &cluster{t: t, objects: map[string]object{}, beforeWrite: func() bool { return true }}
	for key, text := range objects {
		c.add(key, text)
	}
	server := httptest.NewServer(c)
	t.Cleanup(server.Close)
	var err error
	c.api, err = kube.NewClient(&rest.Config{Host: server.URL, QPS: -1})
	require.NoError(t, err)
	return c
}

func (c *cluster) add(key, text string) {
	o := object{}
	require.NoError(c.t, yaml.Unmarshal([]byte(text), &o))
	c.store(key, o)
}

func (c *cluster) store(key string, o object) {
	parts := strings.Split(key, "/")
	c.objects[key] = o
	c.uids++
	uid := cmp.Or(c.text(key, "metadata.uid"), fmt.Sprint(c.uids))
	merge(o, object{"metadata": object{"namespace": parts[1], "name": parts[2], "uid": uid, "creationTimestamp": fmt.Sprintf("2030-01-01T00:%02d:%02dZ", c.uids/60, c.uids%60)}})
}

// addClaim adds a claim that is bound to a volume of a class that deletes.
func (c *cluster) addClaim(name, volume, text string) {
	key := "persistentvolumeclaims/" + name
	c.add(key, text)
	merge(c.objects[key], object{"spec": object{"volumeName": volume}, "status": object{"phase": "Bound"}})
	c.add("persistentvolumes//"+volume, fmt.Sprintf("spec: {persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: %s, name: %s, uid: %q}}",
		path.Dir(name), path.Base(name), c.text(key, "metadata.uid")))
}

func (c *cluster) text(key, field string) string {
	value, found, _ := unstructured.NestedFieldNoCopy(c.objects[key], strings.Split(field, ".")...)
	if !found {
		return ""
	}
	return fmt.Sprint(value)
}

func (c *cluster) keys(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.objects)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
}

func merge(into, patch object) {
	for key, value := range patch {
		switch inner, isObject := value.(object); {
		case value == nil:
			delete(into, key)
		case isObject:
			if _, has := into[key].(object); !has {
				into[key] = object{}
			}
			merge(into[key].(object), inner)
		default:
			into[key] = value
		}
	}
}

var apiPath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?$`)

func (c *cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.Lock()
	defer c.Unlock()
	at := apiPath.FindStringSubmatch(r.URL.Path)
	var body object
	text, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(text, &body)
	folder := at[2] + "/" + at[1] + "/"
	key := folder + at[3]
	if r.Method == http.MethodPost {
		key += body["metadata"].(object)["name"].(string)
	}
	refuse := func(code int, reason string) {
		w.WriteHeader(code)
		_ = json.NewEncoder(w).Encode(object{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "reason": reason})
	}
	w.Header().Set("Content-Type", "application/json")
	switch existing := c.objects[key]; {
	case r.Method != http.MethodGet && !c.beforeWrite():
		refuse(http.StatusServiceUnavailable, "ServiceUnavailable")
	case r.Method != http.MethodGet && at[2] == "secrets" && r.Header.Get("Impersonate-User") != helmController:
		refuse(http.StatusForbidden, "Forbidden")
	case r.Method == http.MethodGet && at[3] == "":
		var items []object
		for _, key := range c.keys(strings.Replace(folder, "//", "/", 1)) {
			items = append(items, c.objects[key])
		}
		_ = json.NewEncoder(w).Encode(object{"items": items})
	case r.Method == http.MethodPost && existing != nil:
		refuse(http.StatusConflict, "AlreadyExists")
	case r.Method == http.MethodPost:
		if c.store(key, body); at[2] == "restores" {
			c.restore(key)
		}
	case existing == nil:
		refuse(http.StatusNotFound, "NotFound")
	case r.Method == http.MethodGet:
		_ = json.NewEncoder(w).Encode(existing)
	case r.Method == http.MethodPatch:
		merge(existing, body)
	case r.URL.Query().Get("propagationPolicy") == "Orphan":
		delete(c.objects, key)
	default:
		c.remove(key)
	}
	c.settle()
}

// remove deletes an object, with what it owns and what is in it.
func (c *cluster) remove(key string) {
	plural, name := strings.Split(key, "/")[0], path.Base(key)
	for _, other := range c.keys("") {
		if plural == "namespaces" && strings.Split(other, "/")[1] == name || strings.Contains(c.text(other, "metadata.ownerReferences"), "uid:"+key+"]") {
			c.remove(other)
		}
	}
	if plural == "persistentvolumeclaims" {
		merge(c.objects[key], object{"metadata": object{"deletionTimestamp": "2030-01-01T00:00:00Z"}})
	} else {
		delete(c.objects, key)
	}
}

// settle is the controllers of Deployments, claims and volumes.
func (c *cluster) settle() {
	for _, key := range c.keys("deployments/") {
		if c.text(key, "spec.replicas") == "0" {
			delete(c.objects, strings.Replace(key, "deployments", "pods", 1))
		}
	}
	for _, key := range c.keys("persistentvolumeclaims/") {
		namespace, name, volume := c.text(key, "metadata.namespace"), path.Base(key), "persistentvolumes//"+c.text(key, "spec.volumeName")
		inUse := slices.ContainsFunc(c.keys("pods/"+namespace+"/"), func(pod string) bool { return strings.Contains(c.text(pod, "spec.volumes"), "claimName:"+name+"]") })
		switch owner := c.text(volume, "spec.claimRef.uid"); {
		case c.text(key, "metadata.deletionTimestamp") != "" && !inUse:
			if owner == c.text(key, "metadata.uid") && c.text(volume, "spec.persistentVolumeReclaimPolicy") == "Delete" {
				delete(c.objects, volume)
			}
			delete(c.objects, key)
		case owner == "" && c.text(volume, "spec.claimRef.namespace") == namespace && c.text(volume, "spec.claimRef.name") == name:
			merge(c.objects[volume], object{"spec": object{"claimRef": object{"uid": c.text(key, "metadata.uid")}}})
			merge(c.objects[key], object{"status": object{"phase": "Bound"}})
		}
	}
}

// restore gives each claim that does not exist a volume whose name starts with "restored".
func (c *cluster) restore(key string) {
	name := path.Base(key)
	merge(c.objects[key], object{"status": object{"phase": completed}})
	for claim, text := range c.backedUp {
		namespace := c.text(key, "spec.namespaceMapping."+path.Dir(claim))
		staged := namespace + "/" + path.Base(claim)
		if namespace == "" || c.objects["persistentvolumeclaims/"+staged] != nil {
			continue
		}
		c.downloads++
		c.addClaim(staged, fmt.Sprint("restored-", c.downloads), text)
		merge(c.objects["persistentvolumeclaims/"+staged], object{"metadata": object{"labels": object{restoreLabel: name}}})
		phase := completed
		if slices.Contains(c.broken, claim) {
			phase = "Failed"
		}
		if !slices.Contains(c.skipped, claim) {
			c.add(fmt.Sprint("datadownloads/velero/", c.downloads), fmt.Sprintf("{metadata: {labels: {%s: %s}}, spec: {targetVolume: {namespace: %s, pvc: %s}}, status: {phase: %s, message: a reason}}",
				restoreLabel, name, namespace, path.Base(claim), phase))
		}
	}
}

func TestAClaimIsMadeOnlyOnceItsVolumeIsAvailable(t *testing.T) {
	const volume = "persistentvolumes//kept"
	c := newCluster(t, map[string]string{volume: "{spec: {claimRef: {namespace: app, name: data, uid: old}}, status: {phase: Released}}"})
	claim := corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "app", Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "kept"}}
	require.ErrorContains(t, bind(t.Context(), c.api, claim), "still Released")
	require.Empty(t, c.keys("persistentvolumeclaims/"))
	require.Empty(t, c.text(volume, "spec.claimRef.uid"))

	merge(c.objects[volume], object{"status": object{"phase": "Available"}})
	require.NoError(t, kube.Wait(t.Context(), time.Minute, func() error { return bind(t.Context(), c.api, claim) }))
}
