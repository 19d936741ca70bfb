// Package recovery takes and restores etcd snapshots, and brings volumes back
// from Velero's backups. Each operation checks all that it can, then asks, and
// only then changes anything. Each can be repeated after a failure.
package recovery

import (
	"context"
	"fmt"
	"io"
	"strings"

	"coldstart/internal/observe"
	"coldstart/internal/settings"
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

// answer is one node's part in askAll.
type answer struct {
	node   settings.Node
	output string
	err    error
}

// askAll runs a script on the nodes at once, so that dead ones cost one timeout in all.
func (s *Session) askAll(ctx context.Context, nodes []settings.Node, script string, vars map[string]string) []answer {
	return observe.Each(nodes, func(n settings.Node) answer {
		output, err := s.Run(ctx, n, script, vars)
		return answer{n, strings.TrimSpace(string(output)), err}
	})
}
