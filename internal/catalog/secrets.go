package catalog

import (
	"maps"
	"slices"
	"strings"
)

// Secret is a Kubernetes Secret that the apps need.
type Secret struct {
	Namespace, Name string
	Keys            []SecretKey
}

// SecretKey is one entry of a Secret.
type SecretKey struct {
	Key string
	// Value identifies the value. Entries with the same one hold the same text.
	Value string
	// Generate is false for a value that the user supplies.
	Generate bool
	// Copy is true for the value of another app.
	Copy bool
	Doc  string
}

// The kinds of origin.
const (
	originGenerate = "generate"
	originAsk      = "ask"
	originShared   = "from"
	originExisting = "secret"
)

// origin is a value under a definition's secrets.
type origin struct {
	kind string
	// owner is an app for originShared, and a Secret for originExisting.
	owner, key string
}

func parseOrigin(text string) origin {
	kind, reference, _ := strings.Cut(text, ":")
	owner, key, _ := strings.Cut(reference, "/")
	return origin{kind, owner, key}
}

// Keys of the Secrets that logging in needs.
const (
	clientSecretKey = "client-secret"
	cookieSecretKey = "cookie-secret"
)

func (a *app) secretName() string { return a.Name + "-secrets" }

func (a *app) loginName() string { return a.Name + "-login" }

// clientID has a prefix, so that no app can take over one of the realm's own clients.
func (a *app) clientID() string { return "app-" + a.Name }

func (a *app) validateSharedSecrets(byName map[string]*app) {
	for name, text := range a.Secrets {
		o, key := parseOrigin(text), "secrets."+name
		if o.kind != originShared || o.key == "" {
			continue
		}
		if !slices.Contains(a.DependsOn, o.owner) {
			a.Errorf(key, "an app shares secrets only with those that depend on it; add %s to dependsOn", o.owner)
		} else if owner := byName[o.owner]; owner != nil && owner.Secrets[o.key] != originGenerate && owner.Secrets[o.key] != originAsk {
			a.Errorf(key, "%s has no secret %s of its own; add it at %s as generate or ask", o.owner, o.key, owner.at("secrets"))
		}
	}
}

func (a *app) secretObjects() []Secret {
	var secrets []Secret
	own := Secret{Namespace: a.Name, Name: a.secretName()}
	for _, name := range slices.Sorted(maps.Keys(a.Secrets)) {
		owner, key := a, name
		switch o := parseOrigin(a.Secrets[name]); o.kind {
		case originExisting:
			continue
		case originShared:
			owner, key = a.dependencies[slices.IndexFunc(a.dependencies, func(d *app) bool { return d.Name == o.owner })], o.key
		}
		own.Keys = append(own.Keys, SecretKey{
			Key: name, Value: owner.Name + "/" + key, Generate: owner.Secrets[key] == originGenerate, Copy: owner != a,
			Doc: key + " of the app " + owner.Name + ".",
		})
	}
	if own.Keys != nil {
		secrets = append(secrets, own)
	}
	if !a.usesKeycloak() {
		return secrets
	}
	client := SecretKey{Key: clientSecretKey, Value: a.Name + "/login-client-secret", Generate: true, Doc: "What the app " + a.Name + " proves itself to Keycloak with."}
	login := Secret{Namespace: a.Name, Name: a.loginName(), Keys: []SecretKey{client}}
	if a.Auth.Mode == authForward {
		login.Keys = append(login.Keys, SecretKey{Key: cookieSecretKey, Value: a.Name + "/login-cookie-secret", Generate: true, Doc: "Encrypts the sessions of the app " + a.Name + "."})
	}
	return append(secrets, login, Secret{Namespace: keycloakNamespace, Name: a.clientID(), Keys: []SecretKey{client}})
}
