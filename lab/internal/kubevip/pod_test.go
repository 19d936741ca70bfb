package kubevip

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

const goodPod = `
hostNetwork: true
nodeName: cp-1
containers:
- args: [manager]
  securityContext: {capabilities: {drop: [ALL], add: [NET_ADMIN, NET_RAW]}}
  env:
  - {name: address, value: 192.0.2.9}
  - {name: cp_enable, value: "true"}
  - {name: vip_arp, value: "true"}
  - {name: vip_leaderelection, value: "true"}
  - {name: vip_leaseduration, value: "20"}
  - {name: vip_nodename, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
  - {name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}
`

func pod(t *testing.T, edits ...string) (spec corev1.PodSpec) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(strings.NewReplacer(edits...).Replace(goodPod)), &spec))
	return spec
}

func configOf(spec corev1.PodSpec) (config, error) {
	env := map[string]string{}
	for _, pair := range Environment(spec, "10.43.0.1") {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	return parseConfig(spec.Containers[0].Args, func(name string) string { return env[name] })
}

func TestConfigComesFromThePod(t *testing.T) {
	c, err := configOf(pod(t))
	require.NoError(t, err)
	require.Equal(t, "192.0.2.9/32 cp-1", c.vip.String()+" "+c.node)
	require.Equal(t, 20*time.Second, c.duration)
	require.Equal(t, "https://127.0.0.1:443", c.api, "overriding the host alone leaves the injected port")
}

func TestConfigRefuses(t *testing.T) {
	for want, edit := range map[string][]string{
		"cp_enable is not true": {"cp_enable", "CP_ENABLE"},
		"vip_leaseduration":     {`"20"`, `"20s"`},
		"greater than renew":    {`"20"`, `"10"`},
		"no command":            {"[manager]", "[]"},
	} {
		c, err := configOf(pod(t, edit...))
		if err == nil {
			_, err = c.elector(&rest.Config{}, func(context.Context) {})
		}
		require.ErrorContains(t, err, want)
	}
}

func TestTheKernelEnforcesThePodsNetworkAndCapabilities(t *testing.T) {
	for want, edit := range map[string][]string{
		"setpriv --inh-caps=-all --bounding-set=-all,+net_admin,+net_raw vip manager":               nil,
		"setpriv --inh-caps=-all --bounding-set=-all,+net_admin vip manager":                        {", NET_RAW", ""},
		"setpriv --inh-caps=-all --bounding-set=-all,+net_raw vip manager":                          {"drop: [ALL], add: [NET_ADMIN, NET_RAW]", ""},
		"unshare --net setpriv --inh-caps=-all --bounding-set=-all,+net_admin,+net_raw vip manager": {"hostNetwork: true", ""},
	} {
		require.Equal(t, want, strings.Join(Command(pod(t, edit...), "vip"), " "))
	}
}
