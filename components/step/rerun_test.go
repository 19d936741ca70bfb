package step_test

import (
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"coldstart/components/mocks"
	"coldstart/components/state"
	"coldstart/components/step"
)

func TestAQueryRunsAgainInPlaceAndOnlyWhenItIsDue(t *testing.T) {
	var last *mocks.Record
	var recalled string
	run := func(host, trigger string, s step.Step) *mocks.Resource {
		t.Helper()
		got, err := mocks.Run(mocks.Options{After: last}, func(ctx *pulumi.Context) error {
			past, err := state.Read(ctx, "")
			require.NoError(t, err)
			recalled = past["query"].When("key")
			s.Query, s.Vars, s.Triggers = true, step.Values{"HOST": pulumi.String(host)}, step.Values{"key": pulumi.String(trigger)}
			s.Past = past
			_, err = step.Run(ctx, "query", step.Host{Address: host, Port: 22, PrivateKey: pulumi.String("key")}, s)
			return err
		})
		require.NoError(t, err)
		last = got
		return got.Get("query")
	}
	run("a", "1", step.Step{})
	assert.False(t, run("b", "1", step.Step{Script: "edited"}).Changed, "another host and script")
	assert.False(t, run("b", "2", step.Step{Postponed: true}).Changed, "postponed")

	due := run("b", "2 # \n$(x)", step.Step{})
	assert.True(t, due.Changed && !due.Replaced)
	assert.Equal(t, "b", due.Input("connection.host"))
	assert.Equal(t, "b", due.Var("HOST"))
	assert.NotContains(t, due.Input("update"), "\n", "a trigger left the comment")

	assert.False(t, run("c", "2 # \n$(x)", step.Step{}).Changed)
	assert.Equal(t, "2 # \n$(x)", recalled)
	assert.True(t, run("c", "1", step.Step{}).Changed, "the triggers that it was created with")
	assert.True(t, run("c", "1", step.Step{Revision: 1}).Changed, "a new revision")
}
