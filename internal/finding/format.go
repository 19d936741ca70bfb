package finding

import (
	"encoding/json"
	"fmt"
	"io"
	"path"
	"strings"
)

// WriteText prints one finding a line, then the totals.
func (l List) WriteText(w io.Writer) error {
	var b strings.Builder
	for _, f := range l {
		b.WriteString(f.String() + "\n")
	}
	_, err := io.WriteString(w, b.String()+l.summary()+"\n")
	return err
}

func (l List) summary() string {
	if len(l) == 0 {
		return "✓ no findings"
	}
	mark, errs := "✓", len(l.Of(Error))
	if errs > 0 {
		mark = "✗"
	} else if len(l.Of(Unknown)) > 0 {
		mark = "?" // What was not seen may hold an error.
	}
	return fmt.Sprintf("%s %s, %s, %d unknown", mark, Count(errs, "error"), Count(len(l.Of(Warning)), "warning"), len(l.Of(Unknown)))
}

// WriteJSON prints {"findings": [...]}.
func (l List) WriteJSON(w io.Writer) error {
	e := json.NewEncoder(w)
	e.SetIndent("", "  ")
	e.SetEscapeHTML(false)
	return e.Encode(struct {
		Findings List `json:"findings"`
	}{append(List{}, l...)})
}

// WriteGitHub prints workflow commands, which GitHub Actions shows beside the
// lines of a pull request. prefix is the checked folder's place in the repository.
func (l List) WriteGitHub(w io.Writer, prefix string) error {
	levels := map[Severity]string{Error: "error", Warning: "warning", Unknown: "notice"}
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	property := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", ":", "%3A", ",", "%2C")
	var b strings.Builder
	for _, f := range l {
		fmt.Fprintf(&b, "::%s title=%s", levels[f.Severity], f.Rule)
		if f.File != "" {
			b.WriteString(",file=" + property.Replace(path.Join(prefix, f.File)))
			if f.Line > 0 {
				fmt.Fprintf(&b, ",line=%d", f.Line)
			}
		}
		b.WriteString("::" + data.Replace(f.Message) + "\n")
	}
	_, err := io.WriteString(w, b.String()+l.summary()+"\n")
	return err
}
