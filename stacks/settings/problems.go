package settings

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Problem is one thing wrong with a stack's configuration.
type Problem struct {
	// Key is the setting as the user wrote it, such as servers[2].address.
	Key string
	// Message gives the value, what is wrong with it and the way out.
	Message string
	// Line is the line in the stack file, or 0 when that is not known.
	Line int
	// Warning marks a problem that does not stop anything.
	Warning bool
}

func (p Problem) Error() string { return p.Key + ": " + p.Message }

// Problems is every problem found, so that all can be fixed in one edit.
type Problems []Problem

// Err joins the problems that are not warnings. It is nil when there are none.
func (ps Problems) Err() error {
	var errs []error
	for _, p := range ps {
		if !p.Warning {
			errs = append(errs, p)
		}
	}
	return errors.Join(errs...)
}

// Warnings returns the problems that do not stop anything.
func (ps Problems) Warnings() Problems {
	var warnings Problems
	for _, p := range ps {
		if p.Warning {
			warnings = append(warnings, p)
		}
	}
	return warnings
}

// report collects problems, and knows the line of each key that was read.
type report struct {
	problems Problems
	lines    map[string]int
	// unreadable holds keys that were missing or did not parse. Rules skip
	// them, so that one mistake is reported once.
	unreadable map[string]bool
}

func newReport() *report {
	return &report{lines: map[string]int{}, unreadable: map[string]bool{}}
}

func (r *report) errorf(key, format string, args ...any) { r.add(key, false, format, args...) }
func (r *report) warnf(key, format string, args ...any)  { r.add(key, true, format, args...) }

func (r *report) add(key string, warning bool, format string, args ...any) {
	line := 0
	for k := key; k != ""; k = k[:max(strings.LastIndexAny(k, ".["), 0)] {
		if r.unreadable[k] {
			return
		}
		if line == 0 {
			line = r.lines[k]
		}
	}
	r.problems = append(r.problems, Problem{Key: key, Message: fmt.Sprintf(format, args...), Line: line, Warning: warning})
}

// reject reports a key whose value could not be read at all.
func (r *report) reject(key, format string, args ...any) {
	r.errorf(key, format, args...)
	r.unreadable[key] = true
}

// quote shows a value on one line, cut short if it is long.
func quote(value string) string {
	const most = 80
	if len(value) > most {
		return strconv.Quote(value[:most]) + "..."
	}
	return strconv.Quote(value)
}
