package catalog

import (
	"slices"
	"strings"

	"coldstart/internal/settings"
)

// What the platform provides, by the names it gives them.
const (
	gatewayNamespace  = "gateway"
	lanGateway        = "main"
	publicGateway     = "public"
	gatewayListener   = "https"
	keycloakNamespace = "keycloak"
	keycloakPort      = 8080
	keycloakAdmin     = "keycloak-admin"
	vmStorageClass    = "longhorn-vm"

	appNamespaceLabel = "${LABEL_PREFIX}/app-namespace"
	egressClassLabel  = "${LABEL_PREFIX}/egress-class"
	authModeLabel     = "${LABEL_PREFIX}/auth-mode"
	noBackupLabel     = "velero.io/exclude-from-backup"
	adoptAnnotation   = "cdi.kubevirt.io/allowClaimAdoption"
	pruneAnnotation   = "kustomize.toolkit.fluxcd.io/prune"
)

var (
	storageClasses = map[string]string{"default": "longhorn", "bulk": "longhorn-bulk"}

	// These stay taken while their part is off, so that switching it on never collides with an app.
	platformHosts      = []string{"alertmanager", "auth", "grafana", "headlamp", "hubble", "keycloak", "longhorn", "prometheus"}
	platformNamespaces = []string{
		"cdi", "cert-manager", "cilium-secrets", "cnpg-system", "default", "external-dns", "flux-system", "gateway", "headlamp",
		"keycloak", "kubevirt", "kyverno", "longhorn-system", "monitoring", "oauth2-proxy", "velero",
	}
)

func reservedName(name string) bool {
	return strings.HasPrefix(name, "kube-") || slices.Contains(platformNamespaces, name)
}

// part is something that a stack may lack. Each has a kustomize component,
// without/<name>, which the app tiers of such a stack use to leave out every
// object that carries the part's label.
type part struct {
	name string
	// key is where a definition asks for the part.
	key            string
	neededBy       func(*app) bool
	presentIn      func(*settings.Settings) bool
	lack, provider string
}

var parts = []part{
	{
		name: "login", key: "auth.mode", neededBy: (*app).usesKeycloak,
		presentIn: func(s *settings.Settings) bool { return s.Platform.Login.Enabled },
		lack:      "has login off", provider: "platform.login.enabled",
	},
	{
		name: "vms", key: "vm", neededBy: func(a *app) bool { return a.VM != nil },
		presentIn: func(s *settings.Settings) bool { return s.Platform.VMs.Enabled },
		lack:      "has VMs off", provider: "platform.vms.enabled",
	},
	{
		name: "vpn", key: "egress", neededBy: func(a *app) bool { return a.Egress == egressVPN },
		presentIn: func(s *settings.Settings) bool { return s.Platform.VPN.IsSet() },
		lack:      "has no VPN gateway", provider: "platform.vpn",
	},
}

func needLabel(part string) string { return "coldstart/needs-" + part }
