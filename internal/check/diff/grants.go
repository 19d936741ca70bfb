package diff

import (
	"slices"
	"strings"

	"coldstart/internal/check/build"
	"coldstart/internal/check/tree"
	"coldstart/internal/settings"
	"coldstart/internal/tiers"
)

// grantChanges compares the labels by which the policy host-access admits more in a namespace.
func grantChanges(before, after map[build.ID]tree.Placed) (changes []string) {
	for id, now := range after {
		if id.Type() != "Namespace" {
			continue
		}
		had, has := grants(before[id]), grants(now)
		for _, grant := range slices.Concat(had, has) {
			if !slices.Contains(had, grant) {
				changes = append(changes, id.Name+" is granted "+grant)
			} else if !slices.Contains(has, grant) {
				changes = append(changes, id.Name+" loses "+grant)
			}
		}
	}
	slices.Sort(changes)
	return changes
}

func grants(namespace tree.Placed) (all []string) {
	if namespace.Object == nil {
		return nil
	}
	for label := range namespace.Labels() {
		if device, is := strings.CutPrefix(label, settings.DeviceDomain+"/"); is {
			all = append(all, "the device "+device)
		} else if label == tiers.HostNetworkLabel {
			all = append(all, "the host network, where no network policy applies")
		}
	}
	return all
}
