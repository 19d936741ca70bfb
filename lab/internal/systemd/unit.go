// Package systemd stands in for a node's service manager. It runs the unit
// files that it is given, and answers systemctl and journalctl.
package systemd

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Unit is what the manager acts on in a unit file.
type Unit struct {
	Type             string
	Pre, Start       []Command
	Environment      []string
	EnvironmentFiles []string
	Restart          string
	RestartDelay     time.Duration
	KillMode         string
	RemainAfterExit  bool
	WantedBy         []string
}

// Command is one Exec line.
type Command struct {
	Args []string
	// Optional is set by a leading dash: a failure is ignored.
	Optional bool
}

// ParseUnit reads a unit file, followed by its drop-ins. Like systemd, it
// ignores keys it does not know and refuses a service it could not start.
func ParseUnit(text string) (*Unit, error) {
	u := &Unit{Type: "simple", Restart: "no", RestartDelay: 100 * time.Millisecond, KillMode: "control-group"}
	section := ""
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		line = strings.TrimSpace(line)
		switch key, value, assigns := strings.Cut(line, "="); {
		case line == "" || line[0] == '#' || line[0] == ';':
		case line[0] == '[':
			section = strings.Trim(line, "[]")
		case assigns:
			if err := u.set(section+"."+strings.TrimSpace(key), strings.TrimSpace(value)); err != nil {
				return nil, fmt.Errorf("%s: %w", line, err)
			}
		}
	}
	switch {
	case len(u.Start) == 0:
		return nil, errors.New("service has no ExecStart= setting")
	case len(u.Start) > 1 && u.Type != "oneshot":
		return nil, errors.New("service has more than one ExecStart= setting, which is only allowed for Type=oneshot")
	}
	return u, nil
}

func (u *Unit) set(key, value string) (err error) {
	oneOf := func(field *string, allowed ...string) {
		if *field = value; !slices.Contains(allowed, value) {
			err = fmt.Errorf("must be one of %s", strings.Join(allowed, ", "))
		}
	}
	switch key {
	case "Service.Type":
		oneOf(&u.Type, "simple", "exec", "notify", "oneshot")
	case "Service.Restart":
		oneOf(&u.Restart, "no", "always", "on-failure")
	case "Service.KillMode":
		oneOf(&u.KillMode, "control-group", "mixed", "process")
	case "Service.RestartSec":
		if _, bare := strconv.ParseFloat(value, 64); bare == nil {
			value += "s"
		}
		u.RestartDelay, err = time.ParseDuration(strings.Replace(value, "min", "m", 1))
	case "Service.RemainAfterExit":
		u.RemainAfterExit = slices.Contains([]string{"yes", "true", "on", "1"}, value)
	case "Service.ExecStartPre":
		u.Pre, err = appendCommand(u.Pre, value)
	case "Service.ExecStart":
		u.Start, err = appendCommand(u.Start, value)
	case "Service.Environment":
		var words []string
		words, err = splitWords(value)
		u.Environment = append(u.Environment, words...)
	case "Service.EnvironmentFile":
		u.EnvironmentFiles = append(u.EnvironmentFiles, value)
	case "Install.WantedBy":
		u.WantedBy = append(u.WantedBy, strings.Fields(value)...)
	}
	return err
}

// appendCommand adds an Exec line. An empty one clears the list.
func appendCommand(list []Command, line string) ([]Command, error) {
	bare := strings.TrimLeft(line, "-+!")
	args, err := splitWords(strings.ReplaceAll(bare, "%%", "%"))
	if err != nil || len(args) == 0 {
		return nil, err
	}
	if strings.Contains(args[0], "/") && !strings.HasPrefix(args[0], "/") {
		return nil, errors.New("neither a valid executable name nor an absolute path")
	}
	return append(list, Command{Args: args, Optional: strings.Contains(line[:len(line)-len(bare)], "-")}), nil
}

// splitWords splits at spaces outside quotes. No shell is involved.
func splitWords(line string) ([]string, error) {
	var words []string
	var word strings.Builder
	var quote rune
	open, escaped := false, false
	for _, r := range line + " " {
		switch {
		case escaped:
			word.WriteRune(r)
			escaped = false
		case r == '\\':
			open, escaped = true, true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			open, quote = true, r
		case quote == 0 && (r == ' ' || r == '\t'):
			if open {
				words = append(words, word.String())
			}
			word.Reset()
			open = false
		default:
			word.WriteRune(r)
			open = true
		}
	}
	if open {
		return nil, errors.New("unbalanced quoting")
	}
	return words, nil
}
