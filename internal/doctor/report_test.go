package doctor

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"coldstart/internal/finding"
	"coldstart/internal/plan"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAHealthyClusterPrintsNothingUnlessAsked(t *testing.T) {
	report := Judge(healthy(t))
	assert.Empty(t, report.Text(false))
	assert.False(t, report.Failed())
	for _, line := range []string{"VIP          held by a\n", "etcd         b is a healthy voter\n", "Cilium       w dials " + vip, "kubeconfig's expires on 2030-10-28"} {
		assert.Contains(t, report.Text(true), line)
	}
}

func TestOnlyErrorsFail(t *testing.T) {
	f := healthy(t)
	f.Pending = one("cluster/a/k3s")
	assert.False(t, Judge(f).Failed())
	powerOff(f, "b")
	assert.True(t, Judge(f).Failed())
}

func TestTheClustersTextCannotDriveTheTerminal(t *testing.T) {
	f := healthy(t)
	hold(f, "gateway", "False", "BuildFailed", "one\nerror: two\x1b[2J"+strings.Repeat("x", 5000))
	printed := Judge(f).Text(false)
	assert.Equal(t, 2, strings.Count(printed, "\n"))
	assert.NotContains(t, printed, "\x1b")
	assert.Less(t, len(printed), 1000)
}

func TestJSONKeepsItsShape(t *testing.T) {
	assert.JSONEq(t, `{"findings": [], "observed": null}`, finding.JSON(Judge(vacant(t))))

	report := Report{Findings: []plan.Finding{{Rule: plan.EtcdMember, Severity: "error", Object: "b", Message: "lost", Next: "start it"}}, Observed: &Observed{
		EtcdMembers: []ObservedMember{{"b", true, false}}, VIPHolders: one("a"), CiliumHosts: map[string]string{"a": vip},
		Certificates: []ObservedCertificate{{"a", now, one(vip)}}, Tiers: 2, TiersReady: 1,
	}}
	assert.JSONEq(t, `{"findings": [{"rule": "etcd-member", "severity": "error", "object": "b", "message": "lost", "next": "start it"}],
		"observed": {"etcdMembers": [{"node": "b", "voter": true, "healthy": false}], "vipHolders": ["a"], "ciliumHosts": {"a": "`+vip+`"},
		"certificates": [{"holder": "a", "expires": "2030-01-01T00:00:00Z", "names": ["`+vip+`"]}], "tiers": 2, "tiersReady": 1}}`, finding.JSON(report))
}

func TestTheManualListsEveryRule(t *testing.T) {
	source, err := os.ReadFile("doctor.go")
	require.NoError(t, err)
	planners, err := os.ReadFile("../plan/finding.go")
	require.NoError(t, err)
	manual, err := os.ReadFile("../../docs/doctor.md")
	require.NoError(t, err)
	rules := regexp.MustCompile(`Rule = "(.+)"`).FindAllStringSubmatch(string(source)+string(planners), -1)
	require.NotEmpty(t, rules)
	for _, rule := range rules {
		assert.Contains(t, string(manual), "| `"+rule[1]+"` |")
	}
}
