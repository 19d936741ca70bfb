// Package drills breaks things in the lab and checks what the program does. A drill is one file in
// scripts/, which testscript runs. commands.go and commands.sh say what a script can do.
package drills

import (
	"cmp"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
)

//go:embed scripts
var scripts embed.FS

const extension = ".txtar"

// Drill is one script.
type Drill struct {
	Name string
	// Claim is the script's opening comment: what it shows when it passes.
	Claim string
	// Lab is the name of its Setup.
	Lab string
	// First gives it the lab before anything is built. Last says that no drill can follow it.
	First, Last bool
	// OnRealK3s says that it does not rely on the stand-in for k3s.
	OnRealK3s bool
	// Tools are the optional programs that it runs.
	Tools []string

	text []byte
	// file is set for a script that is not one of the lab's own.
	file string
}

var headPattern = regexp.MustCompile(`^((?:#.*\n)+)lab (\S+)(.*)\n`)

func parse(file string, text []byte) (Drill, error) {
	head := headPattern.FindStringSubmatch(string(text))
	if head == nil || setups[head[2]] == nil {
		return Drill{}, fmt.Errorf("%s must start with its claim as a comment, and then a line \"lab NAME\"; the labs are %s",
			file, strings.Join(slices.Sorted(maps.Keys(setups)), ", "))
	}
	d := Drill{Name: strings.TrimSuffix(filepath.Base(file), extension), Lab: head[2], text: text}
	d.Claim = strings.TrimSpace(strings.ReplaceAll("\n"+head[1], "\n#", ""))
	for _, word := range strings.Fields(head[3]) {
		if flag := map[string]*bool{"first": &d.First, "last": &d.Last, "real-k3s": &d.OnRealK3s}[word]; flag != nil {
			*flag = true
		} else if tool, named := strings.CutPrefix(word, "needs="); named {
			d.Tools = append(d.Tools, tool)
		} else {
			return d, fmt.Errorf("%s: after the lab's name come first, last, real-k3s or needs=TOOL, not %q", file, word)
		}
	}
	return d, nil
}

// Select returns the drills of these names, or all for no names. A name that ends in .txtar is the path of a script.
func Select(names []string) (chosen []Drill, err error) {
	files, _ := fs.Glob(scripts, "scripts/*"+extension) // The pattern is sound.
	for i, file := range files {
		files[i] = strings.TrimSuffix(filepath.Base(file), extension)
	}
	if len(names) == 0 {
		names = files
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		text, err := scripts.ReadFile("scripts/" + name + extension)
		file := ""
		if strings.HasSuffix(name, extension) {
			file, _ = filepath.Abs(name) // If this fails, so does the next line.
			text, err = os.ReadFile(file)
		} else if err != nil {
			err = fmt.Errorf("no drill is called %q; choose from %s", name, strings.Join(files, ", "))
		}
		d, malformed := parse(name, text)
		if err := cmp.Or(err, malformed); err != nil {
			return nil, err
		}
		d.file = file
		chosen = append(chosen, d)
	}
	return chosen, nil
}

// List describes drills.
func List(out io.Writer, drills []Drill) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, d := range drills {
		_, _ = fmt.Fprintf(table, "%s\t%s\n", d.Name, d.Claim)
	}
	return table.Flush()
}

// plan sorts drills into as few labs as it can. In each, at most one comes first and one last, and
// the others are dealt out between. The longest start first, so that none ends long after the rest.
func plan(drills []Drill) (labs [][]Drill) {
	byLab := map[string][]Drill{}
	for _, d := range drills {
		if d.First && d.Last {
			labs = append(labs, []Drill{d})
		} else {
			byLab[d.Lab] = append(byLab[d.Lab], d)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byLab)) {
		var firsts, between, lasts []Drill
		for _, d := range byLab[name] {
			switch {
			case d.First:
				firsts = append(firsts, d)
			case d.Last:
				lasts = append(lasts, d)
			default:
				between = append(between, d)
			}
		}
		groups := make([][]Drill, max(1, len(firsts), len(lasts)))
		for _, kind := range [][]Drill{firsts, between, lasts} {
			for i, d := range kind {
				groups[i%len(groups)] = append(groups[i%len(groups)], d)
			}
		}
		labs = append(labs, groups...)
	}
	slices.SortStableFunc(labs, func(a, b []Drill) int {
		return cmp.Or(cmp.Compare(setups[b[0].Lab].Deadline, setups[a[0].Lab].Deadline), len(b)-len(a))
	})
	return labs
}
