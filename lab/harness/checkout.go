package harness

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"

	"coldstart/lab/internal/network"
	"coldstart/lab/internal/proc"
)

//go:embed velero.sh
var veleroScript []byte

// furnishLaptop sets up ssh, qm and velero, and makes the project's copy a checkout of the branch that Flux follows.
func (l *Lab) furnishLaptop(ctx context.Context) error {
	// A push goes straight to the server's folder, so that it works whichever deploy key a drill has left in force.
	gitConfig := fmt.Sprintf("[user]\nname = lab\nemail = lab@lab.invalid\n[url %q]\npushInsteadOf = %s\n", l.Git.Dir(), l.Settings.Git.URL)
	return cmp.Or(l.installQM(),
		os.WriteFile(binDir+"/velero", veleroScript, 0o755),
		os.WriteFile(homeDir+"/key", []byte(l.sshKey), 0o600),
		os.WriteFile(homeDir+"/deploy_key", []byte(l.Git.DeployKey), 0o600),
		os.WriteFile(homeDir+"/ssh_config", []byte(l.sshConfig()), 0o600),
		// ssh ignores $HOME, and would read the user's own configuration.
		os.WriteFile(binDir+"/ssh", []byte("#!/bin/sh\nexec /usr/bin/ssh -F "+homeDir+"/ssh_config \"$@\"\n"), 0o755),
		os.WriteFile(homeDir+"/.gitconfig", []byte(gitConfig), 0o600),
		l.git(ctx, "init", "--initial-branch", l.Settings.Git.Branch),
		l.git(ctx, "remote", "add", "origin", l.Settings.Git.URL))
}

func (l *Lab) sshConfig() string {
	s := l.Settings
	var hosts strings.Builder
	for _, node := range s.Nodes() {
		fmt.Fprintf(&hosts, "Host %s\n HostName %s\n Port %d\n", node.Name, cmp.Or(node.SSH.Host, node.Address.String()), cmp.Or(node.SSH.Port, 22))
		if b := s.SSH.Bastion; b.Host != "" {
			fmt.Fprintf(&hosts, " ProxyJump %s@%s:%d\n", cmp.Or(b.User, s.SSH.User), b.Host, b.Port)
		}
	}
	fmt.Fprintf(&hosts, "Host %s\n IdentityFile %s/deploy_key\n", network.Services, homeDir)
	fmt.Fprintf(&hosts, "Host *\n User %s\n IdentityFile %s/key\n UserKnownHostsFile /dev/null\n StrictHostKeyChecking no\n LogLevel error\n", s.SSH.User, homeDir)
	return hosts.String()
}

func (l *Lab) git(ctx context.Context, args ...string) error {
	_, err := proc.Output(exec.CommandContext(ctx, "git", append([]string{"-C", repoDir}, args...)...))
	return err
}

// Push commits the whole checkout, and makes that the branch which Flux follows.
func (l *Lab) Push(ctx context.Context, message string) error {
	return cmp.Or(l.git(ctx, "add", "--all"), l.git(ctx, "commit", "--allow-empty", "--message", message),
		l.git(ctx, "push", "--force", "--set-upstream", "origin", l.Settings.Git.Branch))
}

// Exercise is something to try in the lab's shell.
type Exercise struct{ Purpose, Command string }

// Exercises are what the shell suggests when it opens, with this stack's nodes in the commands.
func (l *Lab) Exercises() []Exercise {
	all := []Exercise{
		{"Look around", "kubectl get nodes && qm list"},
		{"Run a command on a node", "coldstart ssh --stack " + l.Stack + " " + l.Settings.Servers[0].Name + " hostname"},
		{"Push what you have edited", "coldstart apps && git add --all && git commit -m Practice && git push"},
		{"Apply it, and wait", "pulumi up --yes"},
	}
	if vms := l.Proxmox.VMs(); len(vms) > 0 {
		last := vms[len(vms)-1]
		all = append(all, Exercise{"Cut the power of " + last.Name, fmt.Sprint("qm stop ", last.ID)},
			Exercise{"Switch it on", fmt.Sprint("qm start ", last.ID)},
			Exercise{"Move it to another host", fmt.Sprintf("qm migrate %d %s", last.ID, spareHost)})
	}
	if l.Settings.Platform.Backups.Enabled {
		all = append(all, Exercise{"Take a backup", "velero backup create --from-schedule velero-nightly --wait"},
			Exercise{"Restore the volumes", "coldstart restore volumes --stack " + l.Stack},
			Exercise{"Rebuild the cluster", fmt.Sprintf("coldstart rebuild --stack %s && coldstart kubeconfig --stack %[1]s > $KUBECONFIG", l.Stack)})
	}
	return all
}

// Shell gives the user a shell on the operator's machine.
func (l *Lab) Shell(ctx context.Context) error {
	// Pulumi adds sums when it lists the modules.
	err := cmp.Or(l.git(ctx, "checkout", "--", ":(glob)**/go.sum"), os.WriteFile(homeDir+"/.bashrc", fmt.Appendf(nil, "PS1='lab %s \\W\\$ '\n", l.Stack), 0o600))
	if err != nil {
		return err
	}
	// Ctrl-C now belongs to whatever runs in the shell.
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	defer signal.Stop(interrupts)
	fmt.Print("\nThe lab is up, and ends when you leave this shell. You are in a checkout of the lab's own repository.\n\n")
	for _, exercise := range l.Exercises() {
		fmt.Printf("  %-32s %s\n", exercise.Purpose, exercise.Command)
	}
	fmt.Println()
	shell := l.Command(ctx, "bash")
	shell.Stdin, shell.Stdout, shell.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := shell.Run(); !errors.As(err, new(*exec.ExitError)) {
		return err
	}
	return nil
}
