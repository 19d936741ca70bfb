package component_test

import (
	"errors"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi/internals"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/component"
	"coldstart/components/mocks"
	"coldstart/components/state"
	"coldstart/components/step"
)

type group struct {
	pulumi.ResourceState
	component.Parts
}

// Once the first assertion fails, the SDK has mended this, and Parts can go.
func TestTheSDKsDependsOnMissesAChildThatIsStillBeingRegistered(t *testing.T) {
	got, err := mocks.Run(mocks.Options{}, func(ctx *pulumi.Context) error {
		parent := &group{}
		children, err := component.Register(ctx, "Group", "group", parent, nil)
		require.NoError(t, err)
		// An import id that is not known yet holds the child's registration where a busy scheduler might.
		held, release, _ := ctx.NewOutput()
		id := held.ApplyT(func(any) pulumi.ID { return "id" }).(pulumi.IDOutput)
		_, err = state.Remember(ctx, "child", 1, children.With(pulumi.Import(id))...)
		require.NoError(t, err)

		_, err = state.Remember(ctx, "with ours", 1, component.DependsOn(parent))
		require.NoError(t, err)
		plain, err := state.Remember(ctx, "with the SDK's", 1, pulumi.DependsOn([]pulumi.Resource{parent}))
		require.NoError(t, err)
		_, err = internals.UnsafeAwaitOutput(ctx.Context(), plain.URN())
		release(true)
		return err
	})
	require.NoError(t, err)
	assert.False(t, got.DependsOn("with the SDK's", "child"))
	assert.True(t, got.DependsOn("with ours", "child"))
}

// A later step must not run without the one that it was to wait for.
func TestNoChildIsRegisteredAfterTheFirstError(t *testing.T) {
	host := step.Host{Address: "10.0.0.1", Port: 22}
	got, err := mocks.Run(mocks.Options{}, func(ctx *pulumi.Context) error {
		children := component.New(ctx, "Group", "group", &group{}, nil)
		first := children.Run("first", host, step.Step{})
		wrong := children.Following(first).Run("wrong", host, step.Step{Vars: step.Values{"lower": first.Stdout}})
		children.Check(nil)
		children.Check(errors.New("a later error"))
		kept, _ := children.Once("once", wrong.Stdout)
		later := children.Run("later", host, step.Step{Triggers: step.Values{"all": component.Combine(pulumi.StringArray{kept, wrong.Stdout})}}, wrong)
		children.Remember("record", 1, later)
		assert.ErrorContains(t, children.Finish(pulumi.Map{}), `wrong: variable "lower"`)
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"first"}, got.Names())
}
