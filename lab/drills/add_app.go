//go:build linux

package drills

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"coldstart/lab/harness"
)

func init() {
	register(Drill{
		Name:  "add-app",
		Claim: "one short file and one command bring a web app with storage and login to Ready",
		Setup: catalogLab,
		Run:   addApp,
	})
}

func addApp(ctx context.Context, l *harness.Lab) error {
	app := definitions{"notes": `image: docker.io/neosmemo/memos:0.25.1
ports: [{port: 5230}]
storage: [{path: /var/opt/memos, size: 2Gi}]
exposure: lan
auth: {mode: forward-auth}
`}
	start := time.Now()
	if err := app.deploy(ctx, l); err != nil {
		return err
	}
	l.Progress.Notef("a file of %d lines was Ready after %.0f s", strings.Count(app.file("notes"), "\n"), time.Since(start).Seconds())

	_, claimErr := appClaim(ctx, l, "notes")
	var client appObject
	clientErr := l.Get(ctx, "/apis/batch/v1/namespaces/keycloak/jobs/app-notes", &client)
	if clientErr == nil && client.Status.Succeeded != 1 {
		clientErr = errors.New("the Job that registers the client has not finished")
	}
	route, routeErr := l.Kubectl(ctx, "get", "-n", "notes", "httproute/notes", "-o",
		`jsonpath={.spec.hostnames[*]} {.spec.rules[*].backendRefs[*].name} {.status.parents[*].conditions[?(@.type=="Accepted")].status}`)
	if want := "notes." + l.Settings.Platform.Domain + " notes-login True"; routeErr == nil && route != want {
		routeErr = fmt.Errorf("the route's host, backend and acceptance are %q, and should be %q", route, want)
	}
	if err := errors.Join(
		appRunsFrom(ctx, l, "notes", "notes", "apps-wave-0"), appRunsFrom(ctx, l, "notes", "notes-login", "apps-wave-0"),
		claimErr, clientErr, routeErr,
	); err != nil {
		return err
	}
	if err := textArrives(ctx, l); err != nil {
		return err
	}
	if err := everydayAppsRun(ctx, l); err != nil {
		return err
	}
	app["greeter"] = ""
	maps.Copy(app, everydayApps)
	return app.removal().deploy(ctx, l)
}

// greeting is a variable of catalogLab that YAML would cut short or refuse if it were pasted in as it is.
const greeting = `Ann's "den" #2: C:\temp`

func textArrives(ctx context.Context, l *harness.Lab) error {
	app := definitions{"greeter": `image: docker.io/library/busybox:1.37.0
manifests: [{apiVersion: v1, kind: ConfigMap, metadata: {name: motd}, data: {text: "Hello,\t${GREETING} and welcome"}}]
`}
	if err := app.deploy(ctx, l); err != nil {
		return err
	}
	var motd struct{ Data struct{ Text string } }
	err := l.Get(ctx, "/api/v1/namespaces/greeter/configmaps/motd", &motd)
	if want := "Hello,\t" + greeting + " and welcome"; err == nil && motd.Data.Text != want {
		err = fmt.Errorf("the ConfigMap holds %q, and should hold %q", motd.Data.Text, want)
	}
	return err
}

var everydayApps = definitions{
	"media":   "image: docker.io/jellyfin/jellyfin:10.10.7\nlan: true\nstorage: [{path: /media, nfs: 'nas.lan:/media', readOnly: true}]\n",
	"nas":     "external: https://nas.lan:5001\n",
	"nightly": "image: docker.io/library/busybox:1.37.0\nschedule: 0 3 * * *\n",
	"nowhere": "image: docker.io/library/busybox:1.37.0\nstacks: []\n",
}

// everydayAppsRun shows that the API server and the policies admit them, and that Flux honours stacks.
func everydayAppsRun(ctx context.Context, l *harness.Lab) error {
	if err := everydayApps.deploy(ctx, l); err != nil {
		return err
	}
	left, err := l.Kubectl(ctx, "get", "-n", "nowhere", "deployments", "-o", "name")
	if err == nil && strings.Contains(left, "deployment") {
		err = errors.New("an app that is meant for no stack runs in this one")
	}
	return errors.Join(err, l.Get(ctx, "/apis/batch/v1/namespaces/nightly/cronjobs/nightly", new(appObject)),
		appRunsFrom(ctx, l, "media", "media", "apps-wave-0"), appRunsFrom(ctx, l, "nas", "nas", "apps-wave-0"))
}
