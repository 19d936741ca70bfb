package tiers_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

// These are platform blocks, which between them make every choice but the defaults.
const (
	withRFC2136 = `{domain: home.lab.test, issuer: letsencrypt-staging, publicDns: {enabled: true},
    dns: {provider: RFC2136, rfc2136: {host: 192.0.2.53, port: "5353", zone: Lab.Test., keyName: "2024.", algorithm: hmac-sha512}},
    monitoring: {webhook: true, ntfy: true, discord: true, email: {to: [a@lab.test, b@lab.test], host: mail.test, username: "007"}},
    login: {people: [{name: parent, email: parent@lab.test, groups: [admins]}]}}`
	withRoute53 = `{domain: lab.test, issuer: letsencrypt-production, publicDns: {enabled: true}, dns: {provider: route53},
    monitoring: {email: {to: a@lab.test, host: mail.test, port: 25, tls: false}}}`
)

func assertYAML(t *testing.T, want string, got any) {
	t.Helper()
	text, err := yaml.Marshal(got)
	require.NoError(t, err)
	assert.YAMLEq(t, want, string(text))
}

func TestBothIssuersAndExternalDNSUseTheChosenProvider(t *testing.T) {
	for provider, c := range map[string]struct {
		platform, solver string
		flags            []string
	}{
		"cloudflare": {
			"{domain: lab.test, issuer: letsencrypt-staging, publicDns: {enabled: true}}",
			"cloudflare: {apiTokenSecretRef: {name: cloudflare, key: api-token}}", nil,
		},
		"rfc2136": {
			withRFC2136,
			`rfc2136: {nameserver: "192.0.2.53:5353", tsigKeyName: "2024", tsigAlgorithm: HMACSHA512, tsigSecretSecretRef: {name: rfc2136, key: tsig-secret}}`,
			[]string{"--rfc2136-host=192.0.2.53", "--rfc2136-port=5353", "--rfc2136-zone=lab.test", "--rfc2136-tsig-keyname=2024", "--rfc2136-tsig-secret-alg=hmac-sha512"},
		},
		"aws": {
			withRoute53,
			"route53: {region: us-east-1, accessKeyIDSecretRef: {name: route53, key: access-key}, secretAccessKeySecretRef: {name: route53, key: secret-key}}",
			[]string{"--aws-zone-match-parent"},
		},
	} {
		objects := render(t, stack(t, c.platform))
		for _, issuer := range []string{"letsencrypt-staging", "letsencrypt-production"} {
			assertYAML(t, c.solver, find(t, objects, "ClusterIssuer//"+issuer).at("spec.acme.solvers.0.dns01"))
		}
		release := find(t, objects, "HelmRelease/external-dns/external-dns")
		assert.Equal(t, provider, release.at("spec.values.provider.name"))
		assert.Subset(t, release.at("spec.values.extraArgs"), append(c.flags, "--gateway-name=public"))
	}
}
