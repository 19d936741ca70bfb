package stacks

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/internal/settings"
)

// Load reads and validates the running stack's configuration, and logs its warnings.
func Load(ctx *pulumi.Context) (*settings.Settings, error) {
	// The SDK answers only for keys that it is asked about, and a mistyped key must be found too.
	var config map[string]string
	if json.Unmarshal([]byte(cmp.Or(os.Getenv(pulumi.EnvConfig), "{}")), &config) != nil {
		return nil, errors.New("the configuration that Pulumi passed is not JSON") // the parser's error could quote a secret
	}
	var secretKeys []string
	for key := range config {
		if ctx.IsConfigSecret(key) {
			secretKeys = append(secretKeys, key)
		}
	}
	s, problems := settings.FromConfig(ctx.Stack(), config, secretKeys)
	problems = append(problems, settings.Unread(ctx.RootDirectory(), ctx.Stack())...)
	if err := problems.Err(); err != nil {
		return nil, fmt.Errorf("%s is not valid, and nothing was changed:\n%w", settings.FileName(ctx.Stack()), err)
	}
	for _, warning := range problems {
		if err := ctx.Log.Warn(warning.Error(), nil); err != nil {
			return nil, err
		}
	}
	return s, nil
}
