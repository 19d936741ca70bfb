package diff

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"coldstart/internal/finding"
)

func (r *Report) summary() string {
	counts := map[Action]int{}
	for _, c := range r.Changes {
		counts[c.Action]++
	}
	var parts []string
	for action := Recreated; action <= Added; action++ {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[action], action))
		}
	}
	if len(parts) == 0 && len(r.Unknown) > 0 {
		return "no object changes in what could be compared"
	}
	return cmp.Or(strings.Join(parts, ", "), "no object changes")
}

func (c Change) headline() string {
	return finding.OneLine(fmt.Sprintf("%s: %s (%s)", c.Action, c.Object, c.Tier))
}

// Text is the report for a terminal.
func (r *Report) Text() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s against %s: %s\n", r.Stack, finding.OneLine(r.Base), r.summary())
	for _, section := range r.notes() {
		fmt.Fprintf(&b, "\n%s:\n", section.title)
		for _, line := range section.lines {
			b.WriteString("  " + finding.OneLine(line) + "\n")
		}
	}
	return b.String() + strings.Join(r.details("\n"), "")
}

type section struct {
	title string
	lines []string
}

// notes are what a reviewer must not miss.
func (r *Report) notes() []section {
	var deletions []string
	for _, c := range r.Changes {
		if c.Action <= Pruned {
			deletions = append(deletions, strings.TrimSpace(c.headline()+". "+c.Advice))
		}
	}
	return slices.DeleteFunc([]section{
		{"Kubernetes will reject", r.Rejections()}, {"Flux will delete", deletions}, {"Access to nodes", r.Grants}, {"Needs pulumi up", r.NeedsUp}, {"Not compared", r.Unknown},
	}, func(s section) bool { return len(s.lines) == 0 })
}

// MaxMarkdown bounds the Markdown, so that two stacks and their previews fit in one GitHub comment.
const MaxMarkdown = 20_000

// Markdown is the report for a pull request. Whatever comes from the
// repository stands inside a code fence that it cannot close.
func (r *Report) Markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "### Stack `%s`: %s\n", r.Stack, r.summary())
	for _, section := range r.notes() {
		blocks := make([]string, len(section.lines))
		for i, line := range section.lines {
			blocks[i] = finding.OneLine(line) + "\n"
		}
		fmt.Fprintf(&b, "\n**%s**\n\n%s", section.title, fenced("text", blocks, MaxMarkdown/6))
	}
	if blocks := r.details("# "); len(blocks) > 0 {
		const frame = "\n<details><summary>Manifests</summary>\n\n%s\n</details>\n"
		fmt.Fprintf(&b, frame, fenced("diff", blocks, MaxMarkdown-b.Len()-len(frame)))
	}
	return b.String()
}

var backticks = regexp.MustCompile("`+")

// fenced is a code block of at most limit bytes. A block that does not fit is
// cut to its first line, and those that still do not are counted.
func fenced(language string, blocks []string, limit int) string {
	const reserve = 150 // for the language and the count
	var body strings.Builder
	fence, omitted := 3, 0
	fits := func(text string) bool {
		needed := fence
		for _, run := range backticks.FindAllString(text, -1) {
			needed = max(needed, len(run)+1)
		}
		if body.Len()+len(text)+2*needed+reserve > limit {
			return false
		}
		fence = needed
		body.WriteString(text)
		return true
	}
	for _, block := range blocks {
		if first, _, _ := strings.Cut(block, "\n"); !fits(block) {
			omitted++
			fits(first + "\n")
		}
	}
	marks := strings.Repeat("`", fence)
	text := marks + language + "\n" + body.String() + marks + "\n"
	if omitted > 0 {
		text += fmt.Sprintf("\n%d cut short or left out; `coldstart diff` prints them all.\n", omitted)
	}
	return text
}

// details has a text for each change that the notes do not tell in full.
func (r *Report) details(prefix string) (texts []string) {
	for _, c := range r.Changes {
		if c.Action > Pruned && c.Advice != "" {
			texts = append(texts, prefix+c.headline()+"\n  "+c.Advice+"\n"+c.Patch)
		} else if c.Action > Pruned || c.Patch != "" {
			texts = append(texts, prefix+c.headline()+"\n"+c.Patch)
		}
	}
	return texts
}
