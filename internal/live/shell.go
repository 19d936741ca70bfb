package live

import (
	"context"
	"errors"

	"coldstart/internal/remote"
	"coldstart/internal/settings"
)

// Shell is a login to one node.
type Shell = remote.Shell

// Dial logs in to a node, which must show the host key that state recorded.
func (s *Stack) Dial(ctx context.Context, n settings.Node) (*Shell, error) {
	return remote.Dial(ctx, s.Settings, n, s.HostKey(n.Name))
}

// DialServer logs in to the first server whose API is ready, for scripts that use kubectl.
func (s *Stack) DialServer(ctx context.Context) (*Shell, error) {
	failures := errors.New("no server has a working Kubernetes API; see `coldstart doctor`")
	for _, server := range s.Settings.Servers {
		shell, err := s.Dial(ctx, server)
		if err == nil {
			if _, err = shell.Run(ctx, "kc get --raw /readyz", nil); err == nil {
				return shell, nil
			}
			shell.Close()
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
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
