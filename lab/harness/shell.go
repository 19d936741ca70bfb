//go:build linux

package harness

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
)

const shellWelcome = `
The lab is up, and ends when you leave this shell. You are in a copy of the project.
  pulumi preview     kubectl get nodes     ssh %s
`

// Shell gives the user a shell on the operator's machine.
func (l *Lab) Shell() error {
	s := l.Settings
	var hosts strings.Builder
	for _, node := range s.Nodes() {
		fmt.Fprintf(&hosts, "Host %s\n HostName %s\n Port %d\n", node.Name, cmp.Or(node.SSH.Host, node.Address.String()), cmp.Or(node.SSH.Port, 22))
		if b := s.SSH.Bastion; b.Host != "" {
			fmt.Fprintf(&hosts, " ProxyJump %s@%s:%d\n", cmp.Or(b.User, s.SSH.User), b.Host, b.Port)
		}
	}
	fmt.Fprintf(&hosts, "Host *\n User %s\n IdentityFile %s/key\n UserKnownHostsFile /dev/null\n StrictHostKeyChecking no\n LogLevel error\n", s.SSH.User, homeDir)
	err := errors.Join(
		os.WriteFile(homeDir+"/key", []byte(l.sshKey), 0o600),
		os.WriteFile(homeDir+"/ssh_config", []byte(hosts.String()), 0o600),
		// ssh ignores $HOME, and would read the user's own configuration.
		os.WriteFile(binDir+"/ssh", []byte("#!/bin/sh\nexec /usr/bin/ssh -F "+homeDir+"/ssh_config \"$@\"\n"), 0o755),
		os.WriteFile(homeDir+"/.bashrc", fmt.Appendf(nil, "PS1='lab %s \\W\\$ '\n", l.Stack), 0o600))
	if err != nil {
		return err
	}
	// Ctrl-C now belongs to whatever runs in the shell.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)

	fmt.Printf(shellWelcome, s.Servers[0].Name)
	shell := exec.Command("bash")
	shell.Dir, shell.Stdin, shell.Stdout, shell.Stderr = l.Dir, os.Stdin, os.Stdout, os.Stderr
	var exit *exec.ExitError
	if err := shell.Run(); !errors.As(err, &exit) {
		return err
	}
	return nil
}
