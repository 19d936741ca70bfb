// Package step runs a shell script as a Pulumi resource, on a host or locally.
//
// A step runs when it is created, when one of its Triggers or its Revision changes,
// and again after it has failed. Nothing else runs it, such as a new key or address.
// It has no delete script, so a dead host never blocks a destroy.
package step

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumi/pulumi-command/sdk/go/command/local"
	"github.com/pulumi/pulumi-command/sdk/go/command/remote"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"coldstart/components/record"
	"coldstart/components/shell"
)

// Values are named strings, which may come from other resources.
type Values map[string]pulumi.StringInput

// Step is a script and what it is given.
type Step struct {
	// Script is bash. It may use the functions of components/shell/prelude.sh.
	Script string
	// Vars become shell variables. They travel on standard input with the
	// script, because Pulumi repeats the command line when a step fails.
	Vars Values
	// Triggers hold what the step's result depends on. They are stored as plain text.
	// Adding or renaming a key runs the step again in every existing stack. A key whose value is nil is left out: see IfSet.
	Triggers Values
	// Revision is raised with an edit to Script that existing stacks need: the step then runs once more.
	Revision int
	// Secret keeps the step's output out of the log, and encrypted in state.
	Secret bool
	// Query marks a step that changes nothing, so that a failed run leaves the last answer in place.
	Query bool
	// InPlace treats a step that does change something like a Query. It suits only one whose
	// failed run needs no repeat when its triggers go back to their old values.
	InPlace bool
	// Past is what state.Read returned. With it, a Query or InPlace step that runs again is an update, not a replacement.
	Past record.Snapshot
	// Postponed keeps a Query or InPlace step that Past holds from running in this update.
	Postponed bool
	// Unreachable is the advice for a host that cannot be logged in to. It also makes Patience a deadline for a host that is
	// silent. It suits a script that says little, since the plugin shows no progress after that deadline.
	Unreachable string
}

// Host is an SSH server.
type Host struct {
	Address    string
	Port       int
	User       string
	PrivateKey pulumi.StringInput
	// HostKey is verified on every connection. Only first contact leaves it nil.
	HostKey pulumi.StringInput
	// Via is the bastion, if there is one.
	Via *Host
	// Patience is how long a refused connection is retried. A silent host takes up to twice as long, unless the step has Unreachable.
	Patience time.Duration
}

const remoteCommand = "sudo -n bash -s"

// Run runs a step as root on host.
func Run(ctx *pulumi.Context, name string, host Host, s Step, opts ...pulumi.ResourceOption) (*remote.Command, error) {
	stdin, err := s.stdin()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	deadline, err := s.deadline(ctx, name, host)
	if err != nil {
		return nil, err
	}
	opts = slices.Concat(opts, deadline)
	logging := remote.LoggingStderr
	if s.Secret {
		logging = remote.LoggingNone
	}
	args := &remote.CommandArgs{
		Connection:             host.connection(),
		Create:                 pulumi.String(remoteCommand),
		Stdin:                  stdin,
		Triggers:               s.triggers(),
		Logging:                logging,
		AddPreviousOutputInEnv: pulumi.Bool(false),
	}
	if (s.Query || s.InPlace) && s.Past.HasStep(name) {
		rerunInPlace(s.Past[name], args, s.Postponed)
		return remote.NewCommand(ctx, name, args, s.options(opts, "triggers")...)
	}
	return remote.NewCommand(ctx, name, args, s.options(opts, "connection", "stdin")...)
}

// RunLocal runs a step on the operator's machine.
func RunLocal(ctx *pulumi.Context, name string, s Step, opts ...pulumi.ResourceOption) (*local.Command, error) {
	stdin, err := s.stdin()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	logging := local.LoggingStderr
	if s.Secret {
		logging = local.LoggingNone
	}
	return local.NewCommand(ctx, name, &local.CommandArgs{
		Create:                 pulumi.String("bash -s"),
		Stdin:                  stdin,
		Triggers:               s.triggers(),
		Logging:                logging,
		AddPreviousOutputInEnv: pulumi.Bool(false),
	}, s.options(opts, "stdin")...)
}

func (s Step) options(given []pulumi.ResourceOption, ignored ...string) []pulumi.ResourceOption {
	// A replacement is created from the program's current inputs, ignored or not.
	opts := append(slices.Clone(given), pulumi.IgnoreChanges(append(ignored, "create", "logging")))
	if !s.Query && !s.InPlace {
		// Otherwise, after a failed run, going back to the old values would look like no change.
		opts = append(opts, pulumi.DeleteBeforeReplace(true))
	}
	if s.Secret {
		opts = append(opts, pulumi.AdditionalSecretOutputs([]string{"stdout", "stderr"}))
	}
	return opts
}

// triggers are name=value, so that a preview shows why a step will run.
func (s Step) triggers() pulumi.Array {
	all := Values{}
	maps.Copy(all, s.Triggers)
	maps.DeleteFunc(all, func(_ string, value pulumi.StringInput) bool { return value == nil })
	if s.Revision > 0 {
		all["revision"] = Number(s.Revision)
	}
	var triggers pulumi.Array
	for _, name := range slices.Sorted(maps.Keys(all)) {
		triggers = append(triggers, pulumi.Sprintf("%s=%s", name, all[name]))
	}
	return triggers
}

func (s Step) stdin() (pulumi.StringOutput, error) {
	vars := pulumi.StringMap{}
	for name, value := range s.Vars {
		if !shell.VariableName.MatchString(name) || value == nil {
			return pulumi.StringOutput{}, fmt.Errorf("variable %q must have a value and an upper-case name", name)
		}
		vars[name] = value
	}
	return vars.ToStringMapOutput().ApplyT(func(vars map[string]string) (string, error) {
		return shell.Program(s.Script, vars)
	}).(pulumi.StringOutput), nil
}

// Lines is a list as scripts take it: one item a line.
func Lines(items []string) pulumi.String { return pulumi.String(strings.Join(items, "\n")) }

// Seconds is a deadline as scripts take it.
func Seconds(d time.Duration) pulumi.String { return Number(int(d.Seconds())) }

// Number is an integer as scripts take it.
func Number(n int) pulumi.String { return pulumi.String(strconv.Itoa(n)) }

// Flag is true or false.
func Flag(on bool) pulumi.String { return pulumi.String(strconv.FormatBool(on)) }

// IfSet is a trigger that is left out while value is zero, so that adding it runs nothing in a stack that does not use it.
func IfSet[T string | int | bool](value T) pulumi.StringInput {
	if value == *new(T) {
		return nil
	}
	return pulumi.String(fmt.Sprint(value))
}

func (h Host) connection() remote.ConnectionArgs {
	// The plugin's pause between attempts grows to 5 s within its first ten.
	attempts := pulumi.Int(10 + int(h.Patience/(5*time.Second)))
	const dialSeconds = pulumi.Int(5)
	c := remote.ConnectionArgs{
		Host: pulumi.String(h.Address), Port: pulumi.Float64(h.Port), User: pulumi.String(h.User),
		PrivateKey: optional(h.PrivateKey), HostKey: optional(h.HostKey),
		DialErrorLimit: attempts, PerDialTimeout: dialSeconds,
	}
	if via := h.Via; via != nil {
		c.Proxy = remote.ProxyConnectionArgs{
			Host: pulumi.String(via.Address), Port: pulumi.Float64(via.Port), User: pulumi.String(via.User),
			PrivateKey: optional(via.PrivateKey), HostKey: optional(via.HostKey),
			DialErrorLimit: attempts, PerDialTimeout: dialSeconds,
		}
	}
	return c
}

func optional(s pulumi.StringInput) pulumi.StringPtrInput {
	if s == nil {
		return nil
	}
	return s.ToStringOutput().ToStringPtrOutput()
}

// rerunInPlace rewrites the inputs of a step that state holds.
//
// The plugin replaces a command whose triggers change, and updates one whose other inputs do. An
// update uses the old value of an ignored input, which would send the old script to a host that may
// be gone. So nothing but the triggers is ignored, and a step that is not due is given back its old inputs.
func rerunInPlace(past record.Resource, args *remote.CommandArgs, postponed bool) {
	// The triggers go in a comment on the command line, where `pulumi preview --diff` shows them.
	update := args.Triggers.ToArrayOutput().ApplyT(func(values []any) *string {
		var triggers []string
		for _, value := range values {
			triggers = append(triggers, value.(string))
		}
		if postponed || slices.Equal(triggers, past.LastTriggers()) {
			return nil
		}
		return new(remoteCommand + record.TriggerComment(triggers))
	}).(pulumi.StringPtrOutput)

	args.Update = update.ApplyT(func(due *string) *string {
		if due == nil && past.Update != "" {
			return &past.Update
		}
		return due
	}).(pulumi.StringPtrOutput)
	args.Stdin = pulumi.All(update, args.Stdin).ApplyT(func(v []any) string {
		if v[0].(*string) == nil {
			return past.Stdin
		}
		return v[1].(string)
	}).(pulumi.StringOutput)
	args.Connection = pulumi.All(update, args.Connection.ToConnectionOutput()).ApplyT(func(v []any) (old remote.Connection, err error) {
		if v[0].(*string) == nil {
			err = json.Unmarshal(past.Connection, &old)
			return old, err
		}
		return v[1].(remote.Connection), nil
	}).(remote.ConnectionOutput)
}

// Download is a file that a script fetches on its host.
type Download struct {
	URL string
	// SHA256 is verified when it is set.
	SHA256 string
}

// Vars gives a script URL, SHA256 and TIMEOUT.
func (d Download) Vars(timeout time.Duration) Values {
	return Values{"URL": pulumi.String(d.URL), "SHA256": pulumi.String(d.SHA256), "TIMEOUT": Seconds(timeout)}
}

// Triggers run a step again for another file.
func (d Download) Triggers() Values {
	return Values{"url": pulumi.String(d.URL), "sha256": pulumi.String(d.SHA256)}
}

// Upload describes a copy from the operator's machine to host, as the login user. The
// file must exist in every update and preview that registers the copy.
func Upload(host Host, from, to string, triggers Values) *remote.CopyToRemoteArgs {
	return &remote.CopyToRemoteArgs{
		Connection: host.connection(), Source: pulumi.NewFileAsset(from), RemotePath: pulumi.String(to),
		Triggers: Step{Triggers: triggers}.triggers(),
	}
}
