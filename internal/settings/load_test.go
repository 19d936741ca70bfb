package settings_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/internal/settings"
)

func TestNothingInAStackFileIsLostSilently(t *testing.T) {
	const warning, fileOnly = 1, 2
	for added, c := range map[string]struct {
		want  string
		marks int
	}{
		"  colstart:remove: [d]":                    {"colstart:remove: is not in the namespace coldstart, so it is not read; did you mean coldstart:remove?", 0},
		"  Coldstart:anything: 1":                   {"did you mean coldstart:anything?", 0},
		"  homelab:rollout: {drain: false}":         {"did you mean coldstart:rollout?", warning},
		"  etcd:snapshotRetention: 3":               {"put snapshotRetention under coldstart:etcd", warning},
		"coldstart:remove: [d]":                     {"coldstart:remove: is outside `config:`", fileOnly},
		"rollout: {drain: false}":                   {"rollout: is outside `config:`", fileOnly},
		"Config: {coldstart:remove: [d]}":           {"Config: is outside `config:`", fileOnly},
		"config: {coldstart:remove: [d]}":           {"config: is given twice", fileOnly},
		"notes: mine":                               {"notes: is outside `config:`", warning | fileOnly},
		"---\nconfig: {coldstart:remove: [d]}":      {"has a second YAML document", fileOnly},
		"  coldstart:apps: {vars: {A: 2.10}}":       {`apps.vars.A: "2.10" would reach the cluster as 2.1; put it in quotes`, fileOnly},
		"  coldstart:apps: {vars: {A: 0644}}":       {"would reach the cluster as 420", fileOnly},
		"  coldstart:apps: {vars: {A: True}}":       {"would reach the cluster as true", fileOnly},
		"  coldstart:apps: {vars: {A: 2031-02-03}}": {"would reach the cluster as 2031-02-03 00:00:00", fileOnly},
		"  coldstart:rollout: {workerBatch: 010}":   {"reads as octal", fileOnly},
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "Pulumi.test.yaml"), []byte(cleanStack+added+"\n"), 0o600))
		s, problems := settings.LoadFile(dir, "test")
		require.Len(t, problems, 1, added)
		assert.ErrorContains(t, problems[0], c.want)
		assert.GreaterOrEqual(t, problems[0].Line, 20, added)
		assert.Equal(t, c.marks&warning != 0, s != nil, added)
		assert.Equal(t, c.marks&fileOnly != 0, len(settings.Unread(dir, "test")) == 1, added)
	}
	_, problems := settings.FromConfig("test", map[string]string{"coldsart:ageKey": "hunter2"}, []string{"coldsart:ageKey"})
	assert.ErrorContains(t, problems.Err(), "did you mean coldstart:ageKey?")
}

func TestAVariableKeepsItsText(t *testing.T) {
	s := mustParse(t, stackWith(t, "", "apps:\n    vars:\n      A: ' a '\n      B: '2.10'\n      C: 2.5\n      D: no\n      E:\n      F: >\n        a\n        b"))
	assert.Equal(t, map[string]string{"A": " a ", "B": "2.10", "C": "2.5", "D": "no", "E": "", "F": "a b"}, s.Apps.Vars)
}

func TestOnlyStackFilesAreStacks(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"Pulumi.yaml", "Pulumi.home.yaml", "Pulumi.home.deploy.yaml", "Pulumi.home copy.yaml", "Pulumi.home.yaml.bak"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	names, err := settings.Stacks(dir)
	require.NoError(t, err)
	assert.Equal(t, []string{"home"}, names)
}
