package step

import (
	"fmt"
	"strings"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

// deadline ends the attempts to connect once the host's Patience is over, and gives advice then.
//
// The plugin counts attempts, and one at a silent address takes as long as the pause after it. But it also stops dialling at
// the resource's timeout, which does not end a script that runs. Its error cannot be changed, so a hook prints the advice beside it.
func (s Step) deadline(ctx *pulumi.Context, name string, host Host) ([]pulumi.ResourceOption, error) {
	if s.Unreachable == "" {
		return nil, nil
	}
	// By then, attempts that fail at once have run out, and the plugin has named their cause.
	limit := (host.Patience + 15*time.Second).String()
	opts := []pulumi.ResourceOption{pulumi.Timeouts(&pulumi.CustomTimeouts{Create: limit, Update: limit})}
	if ctx.RunningWithMocks() { // a hook opens a port that stays open, and no mock fails
		return opts, nil
	}
	hook, err := ctx.RegisterErrorHook(name, func(failed *pulumi.ErrorHookArgs) (retry bool, err error) {
		if len(failed.Errors) == 0 || !neverConnected(failed.Errors[0]) {
			return false, nil
		}
		return false, ctx.Log.Error(fmt.Sprintf("%s: cannot log in to %s over SSH after %s. %s", name, host.Address, host.Patience, s.Unreachable), nil)
	})
	return append(opts, pulumi.ResourceHooks(&pulumi.ResourceHookBinding{OnError: []*pulumi.ErrorHook{hook}})), err
}

// neverConnected tells the plugin's two ways of giving up from the failure of a script, whose output may say anything.
func neverConnected(failure string) bool {
	return !strings.Contains(failure, remoteCommand) && (strings.Contains(failure, "failed attempts") || strings.Contains(failure, "deadline exceeded"))
}
