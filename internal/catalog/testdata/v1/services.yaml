# Every key of the first release. objects.jsonl is what that release sent to the cluster for them.
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: db
image: postgres:17.6-alpine
update: minor
user: 70
secrets: {PASSWORD: generate}
ports: [{port: 5432, protocol: tcp}]
probes: {readiness: {command: [pg_isready, "--port=${PORT}"]}}
storage: [{path: /data, size: "${SIZE}"}, {name: dumps, path: /dumps, size: 2 GB, class: bulk, backup: no}]
---
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: wiki
image: wiki:${TAG}
dependsOn: [db]
command: [sh, -c]
args: ['echo $$ ${x:-y} $${HOME} "${TITLE}"']
env: {ZONE: "${ZONE}", PORT: "${PORT}", SHARE: "${SHARE}", HASH: $2y$10$abc, URL: "https://docs.${DOMAIN}", EMPTY: "", FLAG: no, DSN: "pg://$(DB)@db"}
secrets: {DB: "from:db/PASSWORD", TOKEN: ask, URI: "secret:pg/uri"}
replicas: 2
resources: {cpu: "${CPU}", memory: 1G, memoryLimit: 2Gi}
probes: {startup: {path: /up}, liveness: {port: 81}}
ports: [{port: 80}, {port: 81, internal: true}, {name: ssh, port: 22, protocol: tcp}]
exposure: public
host: docs
address: pool+3
auth: {mode: oidc, redirects: [/callback]}
patches:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: wiki}
    spec: {minReadySeconds: "${PORT}", template: {metadata: {labels: {"${LABEL_PREFIX}/auth-mode": native}}}}
manifests:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: "site-${TAG}"}, data: {zone: "In ${ZONE}", country: no, script: "a\n  ${TITLE}\n"}}
  - {apiVersion: v1, kind: Service, metadata: {name: more}, spec: {ports: [{port: "${PORT}", targetPort: "${PORT}"}]}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: raw, annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}}, data: {a: "$$ ${ANY}"}}
---
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: charted
optional: true
chart:
  repository: https://charts.example.com
  name: thing
  version: ${TAG}
  selector: {app: thing}
  values:
    port: ${PORT}
    zone: ${ZONE}
    hosts: ["a.${DOMAIN}"]
    replicas: ${STORAGE_REPLICAS_QUOTED}
    mode: 0644
ports: [{port: 80}]
exposure: lan
auth: {mode: forward-auth, groups: [admins]}
---
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: box
vm:
  image: https://images.example.com/${TAG}.img
  disk: ${SIZE}
  cores: 2
  cloudInit: |
    #cloud-config
    timezone: ${ZONE}
    runcmd:
      - echo $$ ${PORT}
ports: [{port: 53, protocol: udp}]
exposure: lan
