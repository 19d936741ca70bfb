package catalog

import (
	"bytes"
	"fmt"

	"coldstart/internal/yamltext"
)

// Problem is a mistake in a definition, or a rendered file that is out of date.
type Problem = yamltext.Problem

// Problems lists them.
type Problems = yamltext.Problems

// source is where a definition was read, so that a later check can point at the line.
type source struct {
	yamltext.Report
	// uses are the values that hold variables, which only a stack can judge.
	uses []use
}

type use struct {
	key, value, format string
}

func (s *source) at(key string) string { return fmt.Sprintf("%s:%d", s.File, s.Line(key)) }

const maxFileBytes = 256 << 10

// parse reads every definition in a file. One with mistakes is returned too,
// so that the apps which depend on it are not blamed as well.
func parse(file string, data []byte, problems *Problems) []*app {
	fail := func(line int, message string) {
		*problems = append(*problems, Problem{File: file, Line: line, Message: message})
	}
	if len(data) > maxFileBytes {
		fail(0, fmt.Sprintf("larger than %d KiB; split it into several files", maxFileBytes>>10))
		return nil
	}
	if len(bytes.TrimSpace(data)) == 0 {
		// More likely a failed save than a wish to stop the app.
		fail(0, "the file is empty; restore it, or delete it to remove its app")
		return nil
	}
	documents, problem := yamltext.Documents(data)
	if problem != nil {
		fail(problem.Line, problem.Message)
	}
	var apps []*app
	for _, root := range documents {
		a := &app{source: source{Report: yamltext.NewReport(file, problems)}}
		before := len(*problems)
		yamltext.Decoder{Report: a.Report, Custom: a.custom}.Decode(root, &a.Definition)
		if len(*problems) == before {
			a.validate()
		}
		apps = append(apps, a)
	}
	return apps
}
