// Command lab rehearses the coldstart program against throw-away machines.
// Under other names, the same binary is each of the lab's stand-ins.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"coldstart/lab/drills"
	"coldstart/lab/harness"
	"coldstart/lab/internal/command"
	"coldstart/lab/internal/k3s"
	"coldstart/lab/internal/kubevip"
	"coldstart/lab/internal/machine"
	"coldstart/lab/internal/proc"
	"coldstart/lab/internal/proxmoxve"
	"coldstart/lab/internal/sandbox"
	"coldstart/lab/internal/systemd"
	"coldstart/lab/rehearsal"
)

var roles = map[string]func(args []string) error{
	sandbox.StageMap:            sandbox.Map,
	sandbox.StageInit:           sandbox.Init,
	sandbox.StageCgroup:         sandbox.HoldCgroup,
	rehearsal.Role:              rehearsal.Run,
	drills.Role:                 drills.RunGroup,
	harness.RoleCluster:         harness.RunCluster,
	machine.RoleBoot:            machine.Boot,
	machine.RoleManager:         machine.Manage,
	k3s.Role:                    k3s.Main,
	kubevip.Role:                kubevip.Main,
	"systemctl":                 systemd.Systemctl,
	"pulumi-resource-command":   command.Serve,
	"pulumi-resource-proxmoxve": proxmoxve.Serve,
}

func main() {
	// Importing Pulumi's SDK sends the standard logger nowhere.
	log.SetOutput(os.Stderr)
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	run := roles[filepath.Base(os.Args[0])]
	if run == nil {
		run = commandLine
	}
	var status proc.ExitError
	if err := run(os.Args[1:]); errors.As(err, &status) {
		os.Exit(int(status))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}
