package cluster

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"coldstart/lab/cluster/internal/kube"
)

// faultsName is the ConfigMap, in kube-system, whose values are the images that crash.
const faultsName = "lab-crashing-images"

// CrashImage makes every container of an image crash, or lets it run again. With no tag it means every tag.
func CrashImage(ctx context.Context, config *rest.Config, image string, crashing bool) error {
	client, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	_, err = kube.ConfigMaps.Create(ctx, client, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: faultsName}})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	var value *string // null takes the key away
	if crashing {
		value = &image
	}
	key := fmt.Sprintf("%x", sha256.Sum256([]byte(image)))
	return kube.ConfigMaps.Patch(ctx, client, metav1.NamespaceSystem, faultsName, map[string]map[string]*string{"data": {key: value}})
}

func crashingImages(p *kube.Pass) []string {
	if faults := kube.ConfigMaps.Find(p, metav1.NamespaceSystem, faultsName); faults != nil {
		return slices.Collect(maps.Values(faults.Data))
	}
	return nil
}

func sameImage(image, pattern string) bool {
	return image == pattern || strings.HasPrefix(image, pattern+":") || strings.HasPrefix(image, pattern+"@")
}
