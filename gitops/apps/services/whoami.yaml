# A public web app behind login. It echoes each request, with the user that the proxy adds.
# yaml-language-server: $schema=../service.schema.json
apiVersion: coldstart.dev/v1
kind: ServiceDefinition
name: whoami
optional: true
image: docker.io/traefik/whoami:v1.11.0
update: minor
args: [--port=8080]
user: 65534
ports: [{port: 8080}]
probes:
  readiness: {path: /health}
exposure: public
auth: {mode: forward-auth}
