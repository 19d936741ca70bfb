package stacks_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestThePlanNamesWhatAnOlderStackFileTakesAway(t *testing.T) {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIDtqJ7zOtqQtYqOo0CpvDXNlMhV3HeJDpjrASKGLWdop"
	older := small.with("ssh", "{authorizedKeys: ["+key+"]}", "etcd", "{snapshotRetention: 2}",
		"versions", "{k3s: v1.36.4+k3s1, cilium: 1.20.4, kubeVip: v1.0.1}")
	newer := small.with("nodeDefaults", "{protect: true}", "etcd", "{snapshotRetention: 9, s3: {bucket: snapshots}}",
		"versions", "{k3s: v1.36.4+k3s1, cilium: 1.20.5, kubeVip: v1.0.10}",
		"platform", "{domain: lab.test, backups: {enabled: true, endpoint: https://s3.test, bucket: lab}}")
	back := up(t, up(t, nil, newer), older)
	for _, want := range []string{
		"remove the tiers velero", "lift the protection of s1, s2, s3, w1, w2", `authorise the SSH keys \.\.\.pjrASKGLWdop`,
		"cilium version 1.20.5 → 1.20.4", "versions.kubeVip v1.0.10 → v1.0.1", "etcd.snapshotRetention 9 → 2", "stop copying etcd's snapshots",
	} {
		assert.Regexp(t, want, back.Log)
	}
	forth := up(t, back, newer)
	assert.Contains(t, forth.Log, "revoke the SSH keys ...pjrASKGLWdop")
	assert.NotRegexp(t, "lower|remove the|lift", forth.Log)
	assert.NotRegexp(t, "lower|remove the|lift|SSH keys", up(t, forth, newer).Log)
}
