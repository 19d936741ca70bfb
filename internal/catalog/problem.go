package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Problem is a mistake in a definition, or a rendered file that is out of date.
type Problem struct {
	// File is the path from the project's root.
	File string
	// Line is 0 when the problem is the file as a whole.
	Line    int
	Message string
	// Stale means that rendering again is the remedy.
	Stale bool
}

func (p Problem) String() string {
	if p.Line == 0 {
		return p.File + ": " + p.Message
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message)
}

// Problems is an error that lists them all, one a line.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

func (ps Problems) sorted() Problems {
	slices.SortFunc(ps, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(ps)
}

// source is where a definition was read, so that a later check can point at the line.
type source struct {
	file string
	// lines maps each key that the file has, such as ports[0].port, to its line. "" is the document.
	lines map[string]int
	// uses are the values that hold variables, which only a stack can judge.
	uses     []use
	problems *Problems
}

type use struct {
	key, value, format string
}

func (s *source) has(key string) bool {
	_, ok := s.lines[key]
	return ok
}

// line is that of key or, for a key left to its default, of the nearest one around it.
func (s *source) line(key string) int {
	for key != "" && !s.has(key) {
		key = key[:max(strings.LastIndexAny(key, ".["), 0)]
	}
	return s.lines[key]
}

func (s *source) at(key string) string { return fmt.Sprintf("%s:%d", s.file, s.line(key)) }

func (s *source) errorf(key, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if key != "" {
		message = key + ": " + message
	}
	*s.problems = append(*s.problems, Problem{File: s.file, Line: s.line(key), Message: message})
}

func item(key string, i int) string { return fmt.Sprintf("%s[%d]", key, i) }
