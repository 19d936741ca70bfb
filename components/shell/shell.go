// Package shell turns a script and its variables into the text that bash reads.
package shell

import (
	"embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

//go:embed prelude.sh
var prelude string

// Journal defines the function k3s_failures, which prints why k3s does not stay up on a node.
//
//go:embed journal.sh
var Journal string

// Etcd defines the function etcd_members, which lists etcd's members on a server.
//
//go:embed etcd.sh
var Etcd string

// Inventory defines the function inventory, which prints what tells a machine and its data disks from others.
//
//go:embed inventory.sh
var Inventory string

// Obstacle defines the function obstacle, which says why the machine at $ADDRESS cannot become a node.
//
//go:embed obstacle.sh
var Obstacle string

// Reboot defines the functions reboot_reason and reboot_afterwards.
//
//go:embed reboot.sh
var Reboot string

// Files returns a function that reads a package's embedded files. A name that is not among them is a mistake in the program, and panics.
func Files(embedded embed.FS) func(name string) string {
	return func(name string) string {
		text, err := embedded.ReadFile(name)
		if err != nil {
			panic(err)
		}
		return string(text)
	}
}

// VariableName matches the names that a script may be given.
var VariableName = regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`)

// Program is the text that bash reads: the variables, the prelude and the script.
func Program(script string, vars map[string]string) (string, error) {
	var b strings.Builder
	// Bash reads a whole group before running it, so no command can swallow the rest of the script.
	b.WriteString("{\n")
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		if !VariableName.MatchString(name) || strings.ContainsRune(vars[name], 0) {
			return "", fmt.Errorf("variable %q must have an upper-case name and hold no NUL byte", name)
		}
		fmt.Fprintf(&b, "%s=%s\n", name, Quote(vars[name]))
	}
	b.WriteString(prelude + script + "\n} </dev/null\n")
	return b.String(), nil
}

var assignment = regexp.MustCompile(`^([A-Z][A-Z0-9_]*)=((?:'[^']*'|\\')+)\n`)

// Var returns the value that a Program gives a variable, or "".
func Var(program, name string) string {
	program = strings.TrimPrefix(program, "{\n")
	for m := assignment.FindStringSubmatch(program); m != nil; m = assignment.FindStringSubmatch(program) {
		if m[1] == name {
			return strings.ReplaceAll(m[2][1:len(m[2])-1], `'\''`, "'")
		}
		program = program[len(m[0]):]
	}
	return ""
}

// Quote makes text one shell word with no expansion in it.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// Seconds is a deadline as scripts take it.
func Seconds(d time.Duration) string { return strconv.Itoa(int(d.Seconds())) }
