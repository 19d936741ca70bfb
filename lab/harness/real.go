package harness

import (
	"cmp"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"coldstart/components/proxmox"
	"coldstart/lab/internal/toolbox"
)

// realPart is a program that the lab runs in place of its stand-in when the user has it.
type realPart struct {
	// program is its name on the PATH, and in the sandbox's bin folder.
	program string
	// version is the one to take from Pulumi's plugin folder. Only a plugin has one.
	version string
}

var realParts = map[string]realPart{
	"proxmoxve": {"pulumi-resource-proxmoxve", proxmox.PluginVersion},
	"command":   {"pulumi-resource-command", "1.2.1"},
	"kube-vip":  {program: "kube-vip"},
}

// findReal returns the paths of the real parts that a lab will use, by name.
func findReal(o Options) (map[string]string, error) {
	found := map[string]string{}
	for name, path := range o.Plugins {
		if _, known := realParts[name]; !known && name != "kubernetes" {
			return nil, fmt.Errorf("--plugin %s: choose from %s, kubernetes", name, strings.Join(slices.Sorted(maps.Keys(realParts)), ", "))
		}
		path, err := exec.LookPath(path)
		if err == nil {
			found[name], err = filepath.Abs(path)
		}
		if err != nil {
			return nil, fmt.Errorf("--plugin %s: %w", name, err)
		}
	}
	for name, part := range realParts {
		places := []string{part.program}
		if part.version != "" {
			places = append(places, toolbox.PluginPath(part.program, part.version))
		}
		for _, place := range places {
			if path, err := exec.LookPath(place); err == nil && filepath.IsAbs(path) && found[name] == "" && !o.StandIns {
				found[name] = path
			}
		}
	}
	return found, nil
}

// addParts puts each real part among the sandbox's programs, and the lab's binary in place of each missing one.
func addParts(programs, found map[string]string) {
	for name, part := range realParts {
		programs[part.program] = cmp.Or(found[name], programs["lab"])
	}
	if path := found["kubernetes"]; path != "" {
		programs["pulumi-resource-kubernetes"] = path
	}
}

// IsReal reports whether a plugin or kube-vip is the real one. Real k3s runs no stand-in for kube-vip.
func (o Options) IsReal(part string) bool {
	return o.Real[part] != "" || o.RealK3s && part == "kube-vip"
}

// PartsInUse says, in one line, which of the optional parts are real.
func (o Options) PartsInUse() string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(realParts)) {
		kind := "stand-in"
		if o.IsReal(name) {
			kind = "real"
		}
		words = append(words, name+": "+kind)
	}
	if o.RealK3s {
		words = append(words, "k3s: real")
	}
	if o.RealCilium {
		words = append(words, "Cilium: real")
	}
	return strings.Join(words, ", ")
}
