package needs

import (
	"coldstart/internal/catalog"
	"coldstart/internal/settings"
)

// Stack returns the platform's Secrets, then those of the stack's apps.
func Stack(projectDir string, s *settings.Settings) ([]Secret, error) {
	apps, err := catalog.Secrets(projectDir, s)
	if err != nil {
		return nil, err
	}
	secrets := Platform(s)
	for _, app := range apps {
		secret := Secret{Namespace: app.Namespace, Name: app.Name, App: true}
		for _, key := range app.Keys {
			secret.Keys = append(secret.Keys, Key{Name: key.Key, Copy: key.Copy, Value: Value{ID: key.Value, Doc: key.Doc, Generated: key.Generate}})
		}
		secrets = append(secrets, secret)
	}
	return secrets, nil
}
