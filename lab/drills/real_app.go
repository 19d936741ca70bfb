//go:build linux

package drills

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"coldstart/lab/harness"
	"coldstart/lab/internal/proc"
)

func init() {
	register(Drill{
		Name:  "real-app",
		Claim: "on real k3s and Cilium, an app's container reaches its dependency, which no other app can, and keeps its data when its node loses power",
		Setup: &Setup{RealK3s: true, RealCilium: true, Converged: true, Set: lean},
		Run:   realApp,
	})
}

const storeURL = "http://store.store:8080"

// busyBoxApp is the start of a definition that runs a script.
func busyBoxApp(script string) string {
	return fmt.Sprintf("image: docker.io/library/busybox:1.37.0\nuser: 1000\ncommand: [sh, -c, %q]\n", "trap exit TERM; "+script+"; sleep 1d & wait")
}

// realApp has diary write down what store says, once at each start.
func realApp(ctx context.Context, l *harness.Lab) error {
	word := rand.Text() + "\n"
	apps := definitions{
		"store": busyBoxApp("echo "+strings.TrimSpace(word)+" >/tmp/index.html; httpd -p 8080 -h /tmp") + "ports: [{port: 8080}]\n",
		"diary": busyBoxApp("until timeout 5 wget -qO- "+storeURL+" >>/data/pages; do sleep 1; done") +
			"dependsOn: [store]\nstorage: [{path: /data, size: 1Gi}]\n",
		"stranger": busyBoxApp("true"),
	}
	inside := func(app string, command ...string) (string, error) {
		return l.Kubectl(ctx, append([]string{"exec", "-n", app, "deployment/" + app, "--"}, command...)...)
	}
	diaryHolds := func(want string) func() error {
		return func() error {
			return proc.Wait(ctx, "the diary's pages", 5*time.Minute, func() error {
				if pages, err := inside("diary", "cat", "/data/pages"); err != nil || pages != want {
					return cmp.Or(err, fmt.Errorf("they are %q, and should be %q", pages, want))
				}
				return nil
			})
		}
	}
	return steps(
		func() error { return apps.deploy(ctx, l) },
		diaryHolds(word),
		// The stranger finds the address, and its packets are dropped until timeout ends it.
		refusedWith(func() error {
			_, err := inside("stranger", "timeout", "5", "wget", "-O-", storeURL)
			return err
		}, "Connecting to store.store:8080 (", "exit code 143"),
		func() error {
			node, err := l.Kubectl(ctx, "get", "pods", "-n", "diary", "-o", "jsonpath={.items[0].spec.nodeName}")
			l.Progress.Notef("diary wrote to its volume, and the stranger was kept out; cutting the power of %s", node)
			return cmp.Or(err, l.Kill(node), l.PowerOn(node))
		},
		diaryHolds(word+word),
	)
}
