package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"coldstart/lab/cluster/internal/kube"
	"coldstart/lab/mirror/crds"
)

type (
	keycloak = kube.Object[struct {
		Instances *int32 `json:"instances"`
		DB        struct {
			Host     string  `json:"host"`
			Username *keyRef `json:"usernameSecret"`
			Password *keyRef `json:"passwordSecret"`
		} `json:"db"`
		BootstrapAdmin struct {
			User struct {
				Secret string `json:"secret"`
			} `json:"user"`
		} `json:"bootstrapAdmin"`
		Resources corev1.ResourceRequirements `json:"resources"`
	}, conditioned]

	realmImport = kube.Object[struct {
		Keycloak     string `json:"keycloakCRName"`
		Placeholders map[string]struct {
			Secret keyRef `json:"secret"`
		} `json:"placeholders"`
	}, conditioned]
)

var (
	keycloaks    = kube.Custom[keycloak]("k8s.keycloak.org/v2beta1", "Keycloak", "keycloaks")
	realmImports = kube.Custom[realmImport]("k8s.keycloak.org/v2beta1", "KeycloakRealmImport", "keycloakrealmimports")
)

// reconcileKeycloak starts a server once it has its database and Secrets. It does not read the realm.
func reconcileKeycloak(p *kube.Pass) {
	operator := running(p, "keycloak-operator")
	// The real operator crashes unless all four of its CRDs exist, and watches only its own namespace.
	if operator == nil || slices.ContainsFunc(crds.Kinds("keycloak"), func(k crds.Kind) bool { return kube.CRDs.Find(p, "", k.Name) == nil }) {
		return
	}
	for _, k := range keycloaks.All(p) {
		if k.Namespace == operator.Namespace && k.DeletionTimestamp == nil {
			keycloaks.SetStatus(p, k, verdict(k, "Ready", runKeycloak(p, k)))
		}
	}
	for _, realm := range realmImports.All(p) {
		if realm.Namespace != operator.Namespace || realm.Status.is("Done") {
			continue
		}
		var problem error
		if k := keycloaks.Find(p, realm.Namespace, realm.Spec.Keycloak); k == nil || !k.Status.is("Ready") {
			problem = fmt.Errorf("the Keycloak %s is missing or not ready", realm.Spec.Keycloak)
		}
		for _, name := range slices.Sorted(maps.Keys(realm.Spec.Placeholders)) {
			ref := realm.Spec.Placeholders[name].Secret
			problem = cmp.Or(problem, needSecret(p, realm.Namespace, ref.Name, ref.Key))
		}
		realmImports.SetStatus(p, realm, verdict(realm, "Done", problem))
	}
}

func runKeycloak(p *kube.Pass, k *keycloak) error {
	spec := podSpec("quay.io/keycloak/keycloak")
	spec.Containers[0].Resources = k.Spec.Resources
	for _, ref := range []*keyRef{k.Spec.DB.Username, k.Spec.DB.Password} {
		if ref != nil {
			mountSecret(&spec, ref.Name, ref.Key)
		}
	}
	if name := k.Spec.BootstrapAdmin.User.Secret; name != "" {
		mountSecret(&spec, name, "username", "password")
	}
	labels := map[string]string{"app": "keycloak", "app.kubernetes.io/instance": k.Name}
	kube.StatefulSets.Ensure(p, statefulSet(ownedBy(keycloaks, k, k.Name), labels, k.Spec.Instances, spec))
	kube.Services.Ensure(p, &corev1.Service{
		ObjectMeta: ownedBy(keycloaks, k, k.Name+"-service"), Spec: corev1.ServiceSpec{Selector: labels, Ports: []corev1.ServicePort{{Name: "http", Port: 8080}}},
	})
	if host, _, _ := strings.Cut(k.Spec.DB.Host, "."); host != "" {
		if db := databases.Find(p, k.Namespace, strings.TrimSuffix(host, "-rw")); db == nil || !db.Status.is("Ready") || !strings.HasSuffix(host, "-rw") {
			return fmt.Errorf("no ready database answers at %s", k.Spec.DB.Host)
		}
	}
	return unready(p, kube.StatefulSets.Kind, k.Namespace, k.Name)
}
