// Package progress prints one line per step, and remembers how each went.
package progress

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"math"
	"strings"
	"sync"
	"time"
)

// Step is a finished step.
type Step struct {
	Name    string  `json:"name"`
	Passed  bool    `json:"passed"`
	Seconds float64 `json:"seconds"`
}

// Printer writes plain lines, so that a terminal and a CI log read the same.
type Printer struct {
	out   *log.Logger
	mu    sync.Mutex
	steps []Step
}

// New returns a Printer that writes to out.
func New(out io.Writer) *Printer { return &Printer{out: log.New(out, "", 0)} }

// Step runs and times do.
func (p *Printer) Step(name string, do func() error) error {
	p.out.Printf("• %s\n", name)
	start := time.Now()
	err := do()
	step := Step{Name: name, Passed: err == nil, Seconds: Seconds(time.Since(start))}
	p.out.Printf("%s %s (%.1f s)\n", Mark(step.Passed), name, step.Seconds)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.steps = append(p.steps, step)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// Notef prints a line under the current step.
func (p *Printer) Notef(format string, args ...any) {
	p.out.Printf("    %s\n", fmt.Sprintf(format, args...))
}

// Steps returns the finished steps, in order.
func (p *Printer) Steps() []Step {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append([]Step(nil), p.steps...)
}

// Mark is the sign for a result.
func Mark(passed bool) string {
	if passed {
		return "✓"
	}
	return "✗"
}

// Seconds rounds to a tenth of a second.
func Seconds(d time.Duration) float64 { return math.Round(d.Seconds()*10) / 10 }

// Prefixed passes whole lines on to out, each after the prefix, so that several writers can share it.
// Close returns once the last has been passed on.
func Prefixed(out io.Writer, prefix string) io.WriteCloser {
	lines, sink := io.Pipe()
	p := prefixed{sink, make(chan struct{})}
	go func() {
		defer close(p.done)
		for reader := bufio.NewReader(lines); ; {
			line, err := reader.ReadString('\n')
			if line != "" {
				_, _ = fmt.Fprintln(out, prefix+strings.TrimSuffix(line, "\n"))
			}
			if err != nil {
				return
			}
		}
	}()
	return p
}

type prefixed struct {
	*io.PipeWriter
	done chan struct{}
}

func (p prefixed) Close() error {
	err := p.PipeWriter.Close()
	<-p.done
	return err
}
