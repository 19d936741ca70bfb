// Package recovery takes and restores etcd snapshots, and brings volumes back
// from Velero's backups. Each operation checks all that it can, then asks, and
// only then changes anything. Each can be repeated after a failure.
package recovery

import (
	"fmt"
	"io"

	"coldstart/internal/observe"
)

// Session is an open stack, and the person who is recovering it.
type Session struct {
	*observe.Stack
	// Out receives progress, Pulumi's included.
	Out io.Writer
	// Confirm shows what is about to happen, and returns an error unless it is wanted.
	Confirm func(plan string) error
}

func (s *Session) sayf(format string, args ...any) { _, _ = fmt.Fprintf(s.Out, format+"\n", args...) }

func (s *Session) requireCluster() error {
	if s.State.Cluster.Founding == nil {
		return fmt.Errorf("the state of stack %s holds no cluster. If the state was lost, bring it back first with `coldstart kit restore`: see docs/recovery.md", s.CLI.Stack)
	}
	return nil
}
