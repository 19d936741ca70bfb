package agreement

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"coldstart/internal/check"
	"coldstart/internal/check/fixture"
)

// predict asks the checker, which sees the tree alone and as it was written.
func (t *tree) predict() error {
	dir, err := os.MkdirTemp("", "agreement-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := t.files.Write(dir); err != nil {
		return err
	}
	findings, err := check.Flux(dir, fixture.Entry)
	t.converges = findings.Err() == nil
	return err
}

func rootName(t tree) string { return "tree-" + t.name }

// root applies a tree's entry folder. It gives the tiers there Flux's shortest
// timeout, so that those which are stuck retry often and leave its workers to the rest.
const root = `---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s, namespace: flux-system}
spec:
  path: ./entries/%[1]s
  sourceRef: {kind: GitRepository, name: flux-system}
  interval: 1h
  retryInterval: 5s
  prune: true
  patches:
    - target: {kind: Kustomization}
      patch: |
        - {op: add, path: /spec/retryInterval, value: 5s}
        - {op: add, path: /spec/timeout, value: 30s}
`

// addFlag restarts kustomize-controller with one more flag.
func (c Cluster) addFlag(ctx context.Context, flag string) error {
	const deployment = "deployment/kustomize-controller"
	patch := fmt.Sprintf(`[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": %q}]`, flag)
	if _, err := c.Kubectl(ctx, "patch", deployment, "--namespace=flux-system", "--type=json", "--patch", patch); err != nil {
		return err
	}
	_, err := c.Kubectl(ctx, "rollout", "status", deployment, "--namespace=flux-system", "--timeout="+patience.String())
	return err
}

// deploy publishes the trees side by side in one repository, and starts Flux on each.
func (c Cluster) deploy(ctx context.Context, trees []tree) (revision string, err error) {
	repository := fixture.Files{}
	var roots strings.Builder
	for _, t := range trees {
		fmt.Fprintf(&roots, root, rootName(t))
		for name, content := range t.files {
			// The checker's own files, and Flux's setup, are not for this cluster's Flux.
			if strings.HasPrefix(name, ".coldstart-") || strings.HasPrefix(name, fixture.Bootstrap) {
				continue
			}
			if file, inEntry := strings.CutPrefix(name, fixture.Entry+"/"); inEntry {
				name = path.Join("entries", rootName(t), file)
			}
			if _, taken := repository[name]; taken {
				return "", fmt.Errorf("the fixture %s shares %s with another; rename its folder", t.name, name)
			}
			repository[name] = strings.ReplaceAll(content, "https://", c.Mirror)
		}
	}
	if revision, err = c.Publish(ctx, repository); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp("", "agreement-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	if err := (fixture.Files{"roots.yaml": roots.String()}).Write(dir); err != nil {
		return "", err
	}
	if _, err := c.Kubectl(ctx, "apply", "--server-side", "-f", filepath.Join(dir, "roots.yaml")); err != nil {
		return "", err
	}
	// While any two Kustomizations form a cycle, a new commit wakes none before its interval.
	_, err = c.Kubectl(ctx, "annotate", "kustomizations", "--all", "--all-namespaces", "--overwrite", "reconcile.fluxcd.io/requestedAt="+revision)
	return revision, err
}
