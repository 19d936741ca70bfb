package diff

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/check/projecttest"
	"coldstart/internal/render"
)

func TestEditsThatTheClusterRejects(t *testing.T) {
	const size, values = "spec: {resources: {requests: {storage: %s}}}", "spec: {values: {db: {persistence: {%s}}}}"
	const pvc, release = "v1 PersistentVolumeClaim", "helm.toolkit.fluxcd.io/v2 HelmRelease"
	for _, c := range []struct{ kind, body, old, now, want string }{
		{pvc, size, "1Gi", "1G", "a volume cannot shrink, and spec.resources.requests.storage goes from 1Gi to 1G"},
		{pvc, size, "1.5Ti", "1000000", "cannot shrink"},
		{pvc, size, "1Gi", "1024Mi", ""},
		{pvc, size, "900Mi", "2e9", ""},
		{pvc, "spec: {%s}", "storageClassName: a", "storageClassName: b", "spec.storageClassName is immutable"},
		{pvc, "spec: {%s}", "", "storageClassName: maybe-the-default", ""},
		{pvc, "spec: {%s}", "", "volumeMode: Filesystem", ""},
		{pvc, "spec: {%s}", "", "volumeMode: Block", "spec.volumeMode is immutable"},
		{"apps/v1 Deployment", "spec: {selector: {matchLabels: {a: %s}}}", "b", "c", "spec.selector is immutable"},
		{"apps/v1 Deployment", "spec: {replicas: %s}", "2", "1", ""},
		{"apps/v1 StatefulSet", "spec: {volumeClaimTemplates: [{" + size + "}]}", "1Gi", "2Gi", "spec.volumeClaimTemplates is immutable"},
		{"batch/v1 Job", "spec: {template: {spec: {containers: [{image: %s}]}}}", "a", "b", "spec.template is immutable"},
		{"v1 Service", "spec: {%s}", "", "clusterIP: None", "spec.clusterIP is immutable"},
		{"v1 ConfigMap", "immutable: true\ndata: {a: %s}", "b", "c", "data is immutable"},
		{"v1 ConfigMap", "data: {volumeSize: %s}", "2Gi", "1Gi", ""},
		{"postgresql.cnpg.io/v1 Cluster", "spec: {storage: {size: %s}}", "2Gi", "1Gi", "spec.storage.size goes from 2Gi to 1Gi"},
		{release, values, "size: 2Gi", "size: 1Gi", "cannot shrink"},
		{release, values, "storageClass: a", "storageClass: b", "class is immutable"},
		{release, "spec: {values: {cache: {size: %s}}}", "2Gi", "1Gi", ""},
	} {
		change := editOf(t, c.kind, "", fmt.Sprintf(c.body, c.old), fmt.Sprintf(c.body, c.now))
		assert.Contains(t, change.Rejected, c.want, c)
		assert.Equal(t, c.want == "", change.Rejected == "", c)
	}

	shrink := func(mark string) Change {
		return editOf(t, pvc, mark, fmt.Sprintf(size, "2Gi"), fmt.Sprintf(size, "1Gi"))
	}
	forced, ignored := shrink("kustomize.toolkit.fluxcd.io/force: enabled"), shrink("kustomize.toolkit.fluxcd.io/ssa: IfNotPresent")
	assert.Equal(t, []any{Recreated, "", Changed, ""}, []any{forced.Action, forced.Rejected, ignored.Action, ignored.Rejected})
	assert.Contains(t, ignored.Advice, "no effect")
}

func editOf(t *testing.T, kind, annotation, old, now string) Change {
	tier := &render.Tier{Object: render.NewObject(render.Fields{}, "")}
	place := func(body string) *render.Object {
		version, kind, _ := strings.Cut(kind, " ")
		fields, err := render.ParseFields(fmt.Appendf(nil, "apiVersion: %s\nkind: %s\nmetadata: {name: a, annotations: {%s}}\n%s", version, kind, annotation, body))
		require.NoError(t, err)
		o := render.NewObject(fields, "")
		o.Tier = tier
		return o
	}
	require.NotEmpty(t, patch(place(old), place(now)))
	return update(place(old), place(now), nil)
}

func TestAVolumeThatASettingShrinksComesFirst(t *testing.T) {
	r := compareEdits(t, func(projecttest.Project) {}, func(p projecttest.Project) {
		file := filepath.Join(string(p), "Pulumi.prod.yaml")
		data, err := os.ReadFile(file)
		require.NoError(t, err)
		smaller := strings.Replace(string(data), "coldstart:platform:\n", "coldstart:platform:\n    login: {databaseSize: 1GB}\n", 1)
		require.NoError(t, os.WriteFile(file, []byte(smaller), 0o600))
	})
	assert.Regexp(t, `^.*\n\nKubernetes will reject:\n  Cluster/keycloak/keycloak-db \(keycloak\): a volume cannot shrink`, r.Text())
}
