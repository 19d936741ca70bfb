package live

import (
	"context"

	"coldstart/internal/remote"
	"coldstart/stacks/settings"
)

// Shell is a login to one node.
type Shell = remote.Shell

// Dial logs in to a node, which must show the host key that state recorded.
func (s *Stack) Dial(ctx context.Context, n settings.Node) (*Shell, error) {
	return remote.Dial(ctx, s.Settings, n, s.HostKey(n.Name))
}

// Run logs in to a node for one script; see Shell.Run.
func (s *Stack) Run(ctx context.Context, n settings.Node, script string, vars map[string]string) ([]byte, error) {
	shell, err := s.Dial(ctx, n)
	if err != nil {
		return nil, err
	}
	defer shell.Close()
	return shell.Run(ctx, script, vars)
}
