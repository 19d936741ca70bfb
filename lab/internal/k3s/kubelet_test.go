package k3s

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestReservedMemoryIsNotOfferedToPods(t *testing.T) {
	capacity := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("8Gi")}
	left, err := allocatable(capacity, Config{"max-pods": {"200"}, "system-reserved": {"memory=1536Mi"}, "kube-reserved": {"memory=512Mi"}})
	require.NoError(t, err)
	assert.Equal(t, "6Gi", left.Memory().String())
	assert.Equal(t, "8Gi", capacity.Memory().String())

	for _, reservation := range []string{"memory=9Gi", "memory=1GB", "mem=1Gi"} {
		_, err = allocatable(capacity, Config{"system-reserved": {reservation}})
		assert.Error(t, err, reservation)
	}
}
