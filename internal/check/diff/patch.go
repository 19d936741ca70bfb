package diff

import (
	"reflect"
	"strings"

	"github.com/sergi/go-diff/diffmatchpatch"

	"coldstart/internal/check/build"
	"coldstart/internal/check/render"
	"coldstart/internal/finding"
)

// contextLines is how many unchanged lines stand around a change.
const contextLines = 3

// patch is the difference between two manifests, of which old may be nil. A
// Secret shows which keys changed, and no value.
func patch(old, now *build.Object) string {
	var before string
	if old != nil {
		before = render.YAML(old, func(_, _ string) string { return render.Hidden })
	}
	after := render.YAML(now, func(field, key string) string {
		if old != nil && old.Body.Get(field, key) != nil && !reflect.DeepEqual(old.Body.Get(field, key), now.Body.Get(field, key)) {
			return "(hidden, changed)"
		}
		return render.Hidden
	})
	if before == after {
		return ""
	}
	return unified(before, after)
}

func unified(before, after string) string {
	// Each distinct line becomes one rune, which makes the library's diff one of lines.
	var lines []string
	numbers := map[string]rune{}
	const firstRune = 0x10000 // past the surrogates, which do not survive in a string
	encode := func(text string) (runes []rune) {
		for line := range strings.Lines(text) {
			if _, ok := numbers[line]; !ok {
				numbers[line], lines = firstRune+rune(len(lines)), append(lines, finding.OneLine(strings.TrimSuffix(line, "\n")))
			}
			runes = append(runes, numbers[line])
		}
		return runes
	}
	a, b := encode(before), encode(after)
	parts := diffmatchpatch.New().DiffMainRunes(a, b, false)

	var out strings.Builder
	marks := map[diffmatchpatch.Operation]string{diffmatchpatch.DiffDelete: "-", diffmatchpatch.DiffInsert: "+", diffmatchpatch.DiffEqual: " "}
	for i, part := range parts {
		runes := []rune(part.Text)
		for j, r := range runes {
			nearChange := i > 0 && j < contextLines || i < len(parts)-1 && j >= len(runes)-contextLines
			if part.Type != diffmatchpatch.DiffEqual || nearChange {
				out.WriteString(marks[part.Type] + lines[r-firstRune] + "\n")
			} else if j == contextLines && i > 0 && i < len(parts)-1 {
				out.WriteString("@@\n")
			}
		}
	}
	return out.String()
}
