package yamltext

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agext/levenshtein"
)

// Problem is one thing wrong with a file that a user wrote.
type Problem struct {
	// Key is the setting as the user wrote it, such as servers[2].address. It may be empty.
	Key string
	// Message gives the value, what is wrong with it and the way out.
	Message string
	// Line is the line in the file, or 0 when that is not known.
	Line int
	// Warning marks a problem that does not stop anything.
	Warning bool
	// File is the path from the project's root. It is empty where only one file is read.
	File string
}

// Text is the problem without its place.
func (p Problem) Text() string { return strings.TrimPrefix(p.Key+": "+p.Message, ": ") }

func (p Problem) Error() string {
	switch {
	case p.File == "":
		return p.Text()
	case p.Line == 0:
		return p.File + ": " + p.Text()
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Text())
}

// Problems is every problem found, so that all can be fixed in one edit.
type Problems []Problem

// Err joins the problems that are not warnings, one a line. It is nil when there are none.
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
	return slices.DeleteFunc(slices.Clone(ps), func(p Problem) bool { return !p.Warning })
}

// Add reports a mistake in a file as a whole.
func (ps *Problems) Add(file, format string, args ...any) {
	*ps = append(*ps, Problem{File: file, Message: fmt.Sprintf(format, args...)})
}

// Sorted orders the problems by file and line, and drops repeats.
func (ps Problems) Sorted() Problems {
	return slices.Compact(slices.SortedFunc(slices.Values(ps), func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Text(), b.Text()))
	}))
}

// Report collects the problems of one document, and knows the line of each key that was read.
type Report struct {
	File     string
	Problems *Problems
	lines    map[string]int
	// unreadable holds keys that were missing or did not parse. Later problems
	// with them are dropped, so that one mistake is reported once.
	unreadable map[string]bool
}

// NewReport returns a report that adds to problems.
func NewReport(file string, problems *Problems) Report {
	return Report{file, problems, map[string]int{}, map[string]bool{}}
}

func parent(key string) string { return key[:max(strings.LastIndexAny(key, ".["), 0)] }

// Has reports whether the document gives key a value.
func (r Report) Has(key string) bool {
	_, ok := r.lines[key]
	return ok
}

// Line is that of key or, for a key left to its default, of the nearest one around it.
func (r Report) Line(key string) int {
	for key != "" && !r.Has(key) {
		key = parent(key)
	}
	return r.lines[key]
}

// Errorf reports a mistake in key.
func (r Report) Errorf(key, format string, args ...any) { r.add(key, false, format, args...) }

// Warnf reports a problem that does not stop anything.
func (r Report) Warnf(key, format string, args ...any) { r.add(key, true, format, args...) }

// Reject reports a key whose value could not be read at all.
func (r Report) Reject(key, format string, args ...any) {
	r.Errorf(key, format, args...)
	r.unreadable[key] = true
}

// Rejected reports whether key, or one around it, could not be read.
func (r Report) Rejected(key string) bool {
	return key != "" && (r.unreadable[key] || r.Rejected(parent(key)))
}

func (r Report) add(key string, warning bool, format string, args ...any) {
	if !r.Rejected(key) {
		*r.Problems = append(*r.Problems, Problem{File: r.File, Key: key, Line: r.Line(key), Message: fmt.Sprintf(format, args...), Warning: warning})
	}
}

// Quote shows a value on one line, cut short if it is long.
func Quote(value string) string {
	const most = 80
	if len(value) > most {
		return strconv.Quote(value[:most]) + "..."
	}
	return strconv.Quote(value)
}

// Join names a key below path, on one short line whatever was typed.
func Join(path, name string) string {
	if quoted := Quote(name); name == "" || quoted != `"`+name+`"` {
		name = quoted
	}
	if path == "" {
		return name
	}
	return path + "." + name
}

// Item names an entry of the list at path.
func Item(path string, i int) string { return path + "[" + strconv.Itoa(i) + "]" }

// Nearest is the known name that name most looks like a slip for, or "".
func Nearest(name string, known []string) string {
	best, least := "", len(name)/3+2
	for i := 0; i < len(known) && len(name) <= 64; i++ {
		if distance := levenshtein.Distance(strings.ToLower(name), strings.ToLower(known[i]), nil); distance < least {
			best, least = known[i], distance
		}
	}
	return best
}

// Suggest asks whether the nearest known name was meant. If none is near, it returns otherwise.
func Suggest(name string, known []string, otherwise string) string {
	if best := Nearest(name, known); best != "" {
		return "did you mean " + best + "?"
	}
	return otherwise
}
