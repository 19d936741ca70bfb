package main

import (
	"fmt"
	"strconv"
	"strings"

	"coldstart/internal/check/fixture"
)

// tierTemplate is one tier: ten objects, among them a release, a generated
// ConfigMap, a CRD, and an object of the CRD of an earlier tier. @N@ is the
// tier's number, and @EARLIER@ that of the earlier one.
const tierTemplate = `
-- cluster/tier-@N@.yaml --
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: tier-@N@, namespace: flux-system}
spec:
  path: ./tiers/@N@
  sourceRef: {kind: GitRepository, name: flux-system}
  dependsOn: [@DEPENDS@]
  interval: 1h
  prune: true
  wait: true
  postBuild:
    substitute: {DOMAIN: example.com}
-- tiers/@N@/kustomization.yaml --
namespace: app-@N@
resources: [workload.yaml, release.yaml, widgets.yaml]
configMapGenerator:
  - {name: settings, literals: ["HOST=app-@N@.${DOMAIN}"]}
patches:
  - patch: |
      {apiVersion: apps/v1, kind: Deployment, metadata: {name: app}, spec: {replicas: 2}}
-- tiers/@N@/workload.yaml --
apiVersion: v1
kind: Namespace
metadata: {name: app-@N@}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: app}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      serviceAccountName: app
      containers:
        - {name: app, image: "registry.example.com/app:1.0.0", envFrom: [{configMapRef: {name: settings}}]}
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec: {selector: {app: app}, ports: [{port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: app}
spec: {rules: [{host: "app-@N@.${DOMAIN}"}]}
-- tiers/@N@/release.yaml --
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata: {name: charts}
spec: {url: "https://charts.example.com", interval: 1h}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: cache}
spec:
  interval: 1h
  chart: {spec: {chart: cache, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}
-- tiers/@N@/widgets.yaml --
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.t@N@.example.com}
spec:
  group: t@N@.example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: t@EARLIER@.example.com/v1
kind: Widget
metadata: {name: widget}
`

// generate writes a repository whose tiers form one chain, in which each uses
// a CRD from half the way back: the longest searches that the checker can be given.
func generate(dir string, tiers int) error {
	for n := range tiers {
		depends := ""
		if n > 0 {
			depends = fmt.Sprintf("{name: tier-%d}", n-1)
		}
		text := strings.NewReplacer("@N@", strconv.Itoa(n), "@EARLIER@", strconv.Itoa(n/2), "@DEPENDS@", depends).Replace(tierTemplate)
		if err := fixture.Parse(text).Write(dir); err != nil {
			return err
		}
	}
	return nil
}
