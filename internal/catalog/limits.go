package catalog

import (
	"bytes"
	"path"
	"strings"

	checker "coldstart/internal/render"
)

// checkLimits refuses a tree that `coldstart check`, and so pulumi up, would refuse to build.
func checkLimits(want files, problems *Problems) {
	documents, size := map[string]int{}, map[string]int{}
	for name, content := range want {
		tier, _, _ := strings.Cut(name, "/")
		size[tier] += len(content)
		if !strings.HasPrefix(path.Base(name), "patch-") || path.Dir(name) == tier {
			documents[tier] += 1 + bytes.Count(content, []byte("\n---\n"))
		}
		if len(content) > checker.MaxFileSize {
			problems.Add(path.Join(Root, name), "would be larger than the limit of %d MiB for one file; use fewer YAML aliases, or split the app", checker.MaxFileSize>>20)
		}
	}
	for tier := range size {
		remedy := "remove some apps"
		if strings.HasPrefix(tier, "wave-") {
			remedy = "move some apps to a later wave with dependsOn"
		}
		// A stack may add each component that leaves apps out.
		switch count := documents[tier] + documents[withoutFolder]; {
		case count > checker.MaxDocuments:
			problems.Add(path.Join(Root, tier), "would hold %d YAML documents, and the limit of one tier is %d; %s", count, checker.MaxDocuments, remedy)
		case size[tier]+size[withoutFolder] > checker.MaxTierSize:
			problems.Add(path.Join(Root, tier), "would hold more than the limit of %d MiB for one tier; %s", checker.MaxTierSize>>20, remedy)
		}
	}
}
