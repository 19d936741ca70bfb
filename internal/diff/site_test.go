package diff

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"coldstart/internal/check/projecttest"
)

func TestAnOverrideIsShownAndNeedsUp(t *testing.T) {
	r := compareEdits(t, func(p projecttest.Project) { p.Write(t, "gitops/site/values/longorn.yaml", "a: 1") }, func(p projecttest.Project) {
		require.NoError(t, os.Remove(p.Path("gitops/site/values/longorn.yaml")))
		p.Write(t, "gitops/site/values/longhorn.yaml", "longhornUI: {replicas: 2}")
	})
	require.Equal(t, []string{"tier storage gets other values from gitops/site/values"}, r.NeedsUp)
	require.Contains(t, r.Text(), "-      replicas: 1\n+      replicas: 2\n")
	require.Contains(t, r.Text(), "the tiers or overrides at HEAD are not valid")
}

func TestWhatBecomesOfTheObjectsOfTheOwnersTier(t *testing.T) {
	const listed = "  coldstart:tiers: [{name: mine}]\n"
	before := func(p projecttest.Project) {
		p.Write(t, "Pulumi.prod.yaml", p.Read(t, "Pulumi.prod.yaml")+listed)
		p.Write(t, "gitops/site/mine/all.yaml", claim+"---\n{apiVersion: example.com/v1, kind: Database, metadata: {name: db, namespace: default}}")
	}
	fates := func(r *Report) map[string]Action {
		all := map[string]Action{}
		for _, change := range r.Changes {
			all[change.Object] = change.Action
		}
		return all
	}
	removed := compareEdits(t, before, func(p projecttest.Project) { p.Replace(t, "Pulumi.prod.yaml", listed, "") })
	require.Equal(t, map[string]Action{"PersistentVolumeClaim/default/photos": Abandoned, "Database/default/db": Abandoned}, fates(removed))
	emptied := compareEdits(t, before, func(p projecttest.Project) { p.Write(t, "gitops/site/mine/kustomization.yaml", "resources: []") })
	require.Equal(t, map[string]Action{"PersistentVolumeClaim/default/photos": Abandoned, "Database/default/db": Pruned}, fates(emptied))
}
