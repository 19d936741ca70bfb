package record

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAShapeIsReadBackFromItsTrigger(t *testing.T) {
	plain := Shape{Cores: 4, MemoryMiB: 8192, CPUType: "host"}
	assert.Equal(t, "4 cores, 8192 MiB, host", plain.WithDevices(Identity{}).String(), "another text would restart every node")
	for _, devices := range []Identity{{}, {PCI: []string{"a", "b"}}, {USB: []string{"c"}}, {PCI: []string{"a"}, USB: []string{"c", "d"}}} {
		shape := plain.WithDevices(devices)
		assert.Equal(t, shape, parseShape(shape.String()))
	}
}
