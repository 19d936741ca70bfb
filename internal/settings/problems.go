package settings

import "coldstart/internal/yamltext"

// Problem is one thing wrong with a stack's configuration: its Key, a Message with the
// way out, its Line in the stack file or 0, and whether it is only a Warning.
type Problem = yamltext.Problem

// Problems is every problem found. Err joins those that are not warnings, and Warnings returns the others.
type Problems = yamltext.Problems

// report is what the rules write to.
type report struct{ yamltext.Report }

func newReport() *report { return &report{yamltext.NewReport("", new(Problems))} }

func (r *report) errorf(key, format string, args ...any) { r.Errorf(key, format, args...) }
func (r *report) warnf(key, format string, args ...any)  { r.Warnf(key, format, args...) }
func (r *report) reject(key, format string, args ...any) { r.Reject(key, format, args...) }

func quote(value string) string { return yamltext.Quote(value) }
