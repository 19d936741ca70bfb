package k3s

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"strings"
	"time"

	"coldstart/lab/internal/proc"
)

// shutdown is the failure of a program that k3s has built in. k3s logs it as an error, and exits with 0.
type shutdown struct{ error }

// kubeletRefusal is a failure at which the kubelet ends the process by itself, so k3s logs nothing.
type kubeletRefusal struct{ error }

var klogHeader = regexp.MustCompile(`^[IWEF]\d{4} [^\]]*\] `)

// lastWords is the last line that a Kubernetes program logged.
func lastWords(name string) string {
	output, _ := os.ReadFile(logPath(name))
	return klogHeader.ReplaceAllString(proc.Tail(string(output), 1), "")
}

func logrus(to io.Writer, level, message string) {
	_, _ = fmt.Fprintf(to, "time=%q level=%s msg=%q\n", time.Now().Format(time.RFC3339), level, message)
}

func klog(severity, message string) {
	fmt.Fprintf(os.Stderr, "%s%s %7d standin.go:1] %s\n", severity, time.Now().Format("0102 15:04:05.000000"), os.Getpid(), message)
}

// infoLines gives the standard logger the format of k3s's own lines.
type infoLines struct{ io.Writer }

func (w infoLines) Write(line []byte) (int, error) {
	logrus(w.Writer, "info", strings.TrimSpace(string(line)))
	return len(line), nil
}

// narrated runs a node and logs as much as k3s does, so that the end of the journal does not say why it failed.
func narrated(ctx context.Context, n *node, run func(context.Context, *node) error) error {
	log.SetFlags(0)
	log.SetOutput(infoLines{os.Stderr})
	log.Printf("Starting k3s %s (lab stand-in)", n.version)
	for i := range 30 {
		klog("I", fmt.Sprintf(`"Starting a part of k3s" part=%d`, i))
	}
	switch err := run(ctx, n); {
	case err == nil || ctx.Err() != nil:
	case errors.As(err, &shutdown{}):
		logrus(os.Stderr, "error", fmt.Sprintf("Shutdown request received: %q", err))
		for i := range 20 {
			klog("E", fmt.Sprintf(`"Stopping a part of k3s" part=%d err="context canceled"`, i))
		}
	case errors.As(err, &kubeletRefusal{}):
		klog("E", fmt.Sprintf(`"Failed to start ContainerManager" err=%q`, err))
		os.Exit(1)
	default:
		logrus(os.Stderr, "fatal", "Error: "+err.Error())
		os.Exit(1)
	}
	return nil //nolint:nilerr // k3s ends with 0 after a shutdown request
}
