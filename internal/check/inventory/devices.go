package inventory

import (
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/settings"
)

// devices lists the nodes' devices that a container asks for. A grant covers only the bare key.
func devices(pod, container build.Fields) (taken []string) {
	for key := range container.Map("resources", "limits") {
		switch {
		case !strings.HasPrefix(key, settings.DeviceDomain+"/"):
		case pod.Get("nodeSelector", key) == nil:
			taken = append(taken, key+" without that nodeSelector")
		default:
			taken = append(taken, key)
		}
	}
	return taken
}
