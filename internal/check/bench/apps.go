package main

import (
	"fmt"
	"os"
	"path/filepath"

	"coldstart/internal/check/fixture"
)

// definition is an app with a route, a volume and an update policy. Every fifth needs the one before it.
const definition = `apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: app-%d
image: registry.example.com/app:1.0.0
update: minor
ports: [{port: 80}]
exposure: lan
auth: {mode: native}
resources: {cpu: 1m, memory: 8Mi}
storage: [{path: /data, size: 16Mi}]
dependsOn: [%s]
`

// timeApps adds apps to a copy of the project, and times rendering and checking it.
func timeApps(coldstart, dir string, apps int) (render, check cost, err error) {
	if err := os.CopyFS(filepath.Join(dir, "gitops"), os.DirFS("gitops")); err != nil {
		return render, check, err
	}
	files := fixture.Files{}
	for _, name := range []string{"Pulumi.yaml", "Pulumi.dev.yaml", "Pulumi.prod.yaml"} {
		text, err := os.ReadFile(name)
		if err != nil {
			return render, check, err
		}
		files[name] = string(text)
	}
	for n := range apps {
		needs := ""
		if n%5 == 4 {
			needs = fmt.Sprintf("app-%d", n-1)
		}
		files[fmt.Sprintf("gitops/apps/services/app-%d.yaml", n)] = fmt.Sprintf(definition, n, needs)
	}
	if err := files.Write(dir); err != nil {
		return render, check, err
	}
	if err := render.run(dir, coldstart, "apps"); err != nil {
		return render, check, err
	}
	check, err = median(dir, coldstart, "check", "--stack", "prod")
	return render, check, err
}
