//go:build linux

package bench

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// Startup is how long a real part took from its first log line to the one that says it works.
type Startup struct {
	Log     string  `json:"log"`
	Seconds float64 `json:"seconds"`
}

// readyLines are by log file. The scheduler is left out, since it logs no such line.
var readyLines = []struct{ pattern, ready string }{
	{"*/etcd.log", "ready to serve client requests"},
	{"*/kube-apiserver.log", "Serving securely"},
	{"cluster/kube-controller-manager.log", "Caches are synced"},
	{"cluster/source-controller.log", "Starting workers"},
	{"cluster/kustomize-controller.log", "Starting workers"},
	{"cluster/kyverno*.log", "acquire leader lease"},
}

func readStartups(logs string) (all []Startup) {
	for _, part := range readyLines {
		files, _ := filepath.Glob(filepath.Join(logs, part.pattern))
		for _, file := range files {
			text, _ := os.ReadFile(file)
			if took, found := until(string(text), part.ready); found {
				all = append(all, Startup{strings.TrimPrefix(file, logs+"/"), took.Seconds()})
			}
		}
	}
	return all
}

// clock is all that the parts' log formats have in common.
var clock = regexp.MustCompile(`\d\d:\d\d:\d\d(\.\d+)?`)

func until(log, ready string) (time.Duration, bool) {
	const day = 24 * time.Hour
	start, _ := time.Parse(time.TimeOnly, clock.FindString(log))
	for line := range strings.Lines(log) {
		if at, err := time.Parse(time.TimeOnly, clock.FindString(line)); err == nil && strings.Contains(line, ready) {
			return (at.Sub(start) + day) % day, true
		}
	}
	return 0, false
}
