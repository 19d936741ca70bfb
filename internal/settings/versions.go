package settings

import "reflect"

// Versions pins what the stack installs. Stack files repeat them, so that a
// new release of this project never upgrades a cluster by itself.
type Versions struct {
	K3s        string `key:"k3s" default:"v1.36.6+k3s1" doc:"k3s. One minor version at a time, and never down."`
	KubeVip    string `key:"kubeVip" default:"v1.2.3" doc:"kube-vip."`
	Cilium     string `key:"cilium" default:"1.20.5" doc:"The Cilium chart."`
	GatewayAPI string `key:"gatewayApi" default:"v1.6.3" doc:"Gateway API CRDs, standard channel."`
	Flux       string `key:"flux" default:"v2.9.6" doc:"Flux."`

	Longhorn           string `key:"longhorn" default:"1.12.1" doc:"The Longhorn chart. One minor version at a time."`
	SnapshotController string `key:"snapshotController" default:"5.2.0" doc:"The CSI snapshot controller's chart."`
	CertManager        string `key:"certManager" default:"v1.21.1" doc:"The cert-manager chart."`
	ExternalDNS        string `key:"externalDns" default:"1.21.1" doc:"The ExternalDNS chart."`
	PrometheusCRDs     string `key:"prometheusCrds" default:"31.0.1" doc:"The prometheus-operator-crds chart. Keep it in step with prometheusStack."`
	PrometheusStack    string `key:"prometheusStack" default:"88.5.3" doc:"The kube-prometheus-stack chart."`
	Loki               string `key:"loki" default:"18.11.0" doc:"The Loki chart."`
	Alloy              string `key:"alloy" default:"1.11.1" doc:"The Alloy chart."`
	Velero             string `key:"velero" default:"12.1.0" doc:"The Velero chart."`
	VeleroAWS          string `key:"veleroAws" default:"v1.14.0" doc:"The image of Velero's S3 plugin."`
	CloudNativePG      string `key:"cloudNativePg" default:"0.29.0" doc:"The CloudNativePG chart."`
	Keycloak           string `key:"keycloak" default:"26.7.3" doc:"The Keycloak image that registers apps' clients. The server follows its operator, pinned in gitops/platform/keycloak-operator."`
	OAuth2Proxy        string `key:"oauth2Proxy" default:"10.7.0" doc:"The oauth2-proxy chart."`
	OAuth2ProxyImage   string `key:"oauth2ProxyImage" default:"v7.15.3" doc:"The oauth2-proxy image, for admin UIs and apps alike."`
	Headlamp           string `key:"headlamp" default:"0.45.0" doc:"The Headlamp chart."`
	Kyverno            string `key:"kyverno" default:"3.9.0" doc:"The Kyverno chart."`
}

// DefaultVersions returns the versions that init writes into a new stack file.
func DefaultVersions() (defaults Versions) {
	for field, value := range reflect.ValueOf(&defaults).Elem().Fields() {
		value.SetString(field.Tag.Get("default"))
	}
	return defaults
}

// platformVersions insists on three parts, which is neither a range nor, to YAML, a number.
func (v *validator) platformVersions() {
	pins := v.s.Versions
	for _, pin := range []struct{ key, value string }{
		{"longhorn", pins.Longhorn},
		{"snapshotController", pins.SnapshotController},
		{"certManager", pins.CertManager},
		{"externalDns", pins.ExternalDNS},
		{"prometheusCrds", pins.PrometheusCRDs},
		{"prometheusStack", pins.PrometheusStack},
		{"loki", pins.Loki},
		{"alloy", pins.Alloy},
		{"velero", pins.Velero},
		{"veleroAws", pins.VeleroAWS},
		{"cloudNativePg", pins.CloudNativePG},
		{"keycloak", pins.Keycloak},
		{"oauth2Proxy", pins.OAuth2Proxy},
		{"oauth2ProxyImage", pins.OAuth2ProxyImage},
		{"headlamp", pins.Headlamp},
		{"kyverno", pins.Kyverno},
	} {
		v.match("versions."+pin.key, pin.value, releaseTagPattern, "one exact version, such as 1.2.3")
	}
}
