// Package systemd stands in for a node's service manager. It runs the unit files that it
// is given, and answers systemctl. It refuses any key, verb or flag that it does not know.
package systemd

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// commandLine is an absolute path and plain words. A leading dash makes a failure harmless.
const commandLine = `-?/[^'"\\$%;]+`

// knownKeys has the pattern of the values that the manager understands for each key.
var knownKeys = map[string]string{
	"Service.Type":            "simple|notify|oneshot",
	"Service.ExecStartPre":    commandLine,
	"Service.ExecStart":       commandLine,
	"Service.Restart":         "no|always|on-failure",
	"Service.RestartSec":      `\d+m?s`,
	"Service.KillMode":        "control-group|process",
	"Service.RemainAfterExit": "yes|no",
	"Install.WantedBy":        `multi-user\.target`,
}

// ignoredKeys describe a unit, order it among others or set its limits. The lab does none of that.
var ignoredKeys = regexp.MustCompile(`^(Unit\.(Description|Wants|After|Before|DefaultDependencies)` +
	`|Service\.(Delegate|Limit[A-Z]+|TasksMax|TimeoutStartSec))$`)

// unit is what the manager acts on in a unit file.
type unit struct {
	// pre are the ExecStartPre lines.
	pre []string
	// settings has the last value of each known key, without its section.
	settings map[string]string
}

// parseUnit reads a unit file, followed by its drop-ins.
func parseUnit(text string) (*unit, error) {
	u := &unit{settings: map[string]string{"Type": "simple", "RestartSec": "100ms"}}
	section := ""
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		key, value, _ := strings.Cut(line, "=")
		switch pattern, known := knownKeys[section+"."+key]; {
		case line == "" || line[0] == '#' || ignoredKeys.MatchString(section+"."+key):
		case line[0] == '[':
			section = strings.Trim(line, "[]")
		case !known:
			return nil, fmt.Errorf("%s: the lab does not know this key in [%s]", line, section)
		case !regexp.MustCompile("^(" + pattern + ")$").MatchString(value):
			return nil, fmt.Errorf("%s: in the lab, the value must match %s", line, pattern)
		case key == "ExecStartPre":
			u.pre = append(u.pre, value)
		case key == "ExecStart" && u.settings[key] != "":
			return nil, errors.New("service has more than one ExecStart= setting")
		default:
			u.settings[key] = value
		}
	}
	if u.settings["ExecStart"] == "" {
		return nil, errors.New("service has no ExecStart= setting")
	}
	return u, nil
}
