package guard_test

import (
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/guard"
	"coldstart/components/mocks"
	"coldstart/components/state"
	"coldstart/components/step"
)

// program is a stranger's own: a step, a record of what it printed, and a step in place that waits for both.
func program(version string) pulumi.RunFunc {
	return func(ctx *pulumi.Context) error {
		past, err := state.Read(ctx, "own/")
		if err != nil {
			return err
		}
		if _, err := guard.Install(ctx, "own/", past); err != nil {
			return err
		}
		host, triggers := step.Host{Address: "192.0.2.1", User: "admin", PrivateKey: pulumi.String("key")}, step.Values{"version": pulumi.String(version)}
		asked, err := step.Run(ctx, "own/ask", host, step.Step{Script: "uname -n", Triggers: triggers})
		if err != nil {
			return err
		}
		_, kept, err := state.Once(ctx, "own/name", asked.Stdout)
		if err != nil {
			return err
		}
		_, err = step.Run(ctx, "own/greet", host, step.Step{
			Script: `echo "$NAME"`, Vars: step.Values{"NAME": asked.Stdout}, Triggers: triggers, InPlace: true, Past: past,
		}, pulumi.DependsOn([]pulumi.Resource{asked, kept}))
		return err
	}
}

func firstRun(t *testing.T) *mocks.Record {
	got, err := mocks.Run(mocks.Options{Stdout: func(r *mocks.Resource) (string, bool) { return "attic", r.Name == "own/ask" }}, program("1"))
	require.NoError(t, err)
	return got
}

func TestAStepOfOnesOwnPrintsWhatItsTestSays(t *testing.T) {
	assert.Equal(t, "attic", firstRun(t).Get("own/greet").Var("NAME"))
}

func TestWhatWaitsForAResourceThatWasLeftOutIsNotRegistered(t *testing.T) {
	first, without := firstRun(t), func(name string) bool { return strings.HasSuffix(name, "/ask") }
	for claim, before := range map[string]*mocks.Record{"it is new": nil, "it is due": first} {
		got, err := mocks.Run(mocks.Options{After: before, Exclude: without}, program("2"))
		assert.ErrorContains(t, err, "own/ask has failed or was left out", claim)
		assert.False(t, got.Has("own/greet"), claim)
	}
	_, err := mocks.Run(mocks.Options{After: first, Exclude: without}, program("1"))
	assert.NoError(t, err, "it is not due")
}

func TestOnlyWhatStateHoldsAndMustLastIsKeptFromBeingMadeAgain(t *testing.T) {
	first := firstRun(t)
	second, err := mocks.Run(mocks.Options{After: first}, program("1"))
	require.NoError(t, err)
	for name, guarded := range map[string]bool{"own/ask": false, "own/name": true, "own/greet": true} {
		assert.Empty(t, first.Get(name).BeforeCreate, name)
		assert.Equal(t, guarded, len(second.Get(name).BeforeCreate) > 0, name)
	}
}
